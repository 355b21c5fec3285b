#include "base/one_line.hpp"

#include <gtest/gtest.h>

#include <string>

namespace xferplan::detail {
namespace {

TEST(OneLine, KeepsTextOfAnyScript) {
  const std::string text = "a ~\u00a0\u00e9\u4e2d\ufffd\U0001f600";
  EXPECT_EQ(one_line(text), text);
}

TEST(OneLine, ReplacesWhatATerminalObeysOrXmlForbids) {
  for (const std::string character : {"\n", "\x1b", "\x7f", "\u0080", "\u0085", "\u009b", "\u009f", "\u2028",
                                      "\ufdd0", "\ufffe", "\uffff", "\U0010ffff"}) {
    EXPECT_EQ(one_line("<" + character + ">"), "<?>");
  }
  EXPECT_EQ(one_line(std::string(1, '\0')), "?");
}

TEST(OneLine, ReplacesBytesThatAreNotUtf8) {
  // A lone continuation, a cut character, an overlong ESC, a surrogate, and one past the last code point.
  for (const std::string bytes :
       {"\x9b", "\xff", "\xe4\xb8", "\xc0\x9b", "\xed\xa0\x80", "\xf4\x90\x80\x80"}) {
    EXPECT_EQ(one_line(bytes).find_first_not_of('?'), std::string::npos);
    EXPECT_TRUE(one_line(bytes + "<>").ends_with("?<>"));
  }
}

TEST(OneLine, CutsBetweenCharacters) {
  EXPECT_EQ(one_line("a\u4e2d", 3), "a...");
  EXPECT_EQ(one_line("a\u4e2d", 4), "a\u4e2d");
}

}  // namespace
}  // namespace xferplan::detail
