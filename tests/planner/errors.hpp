#pragma once

#include <string>
#include <string_view>

#include <gmock/gmock.h>
#include <xferplan/error.hpp>

namespace xferplan::test {

/// Matches a function that throws an Error with this code, whose message is one line and holds `text`.
inline auto fails_with(ErrorCode code, std::string_view text) {
  using testing::AllOf;
  using testing::HasSubstr;
  using testing::Property;
  return testing::Throws<Error>(AllOf(
      Property("code", &Error::code, code),
      Property("what", &Error::what, AllOf(HasSubstr(std::string(text)), testing::Not(HasSubstr("\n"))))));
}

}  // namespace xferplan::test
