#pragma once

#include "tests/contract/contract.hpp"
#include "tests/contract/relay.hpp"
#include "tests/contract/watchdog.hpp"

namespace xferplan::test {

/// A base of Async, so that it also watches the context's destruction.
struct Watched {
  /// The fake gets longer, since it may share its CPUs with a build, or run under a sanitizer.
  Watchdog watchdog{std::chrono::seconds(backend_names().front() == "cuda" ? 15 : 120)};
};

/// The contract of asynchronous and timed copies, under a time-out.
class Async : private Watched, public Contract {
 protected:
  /// Both default streams, a blocking one and a non-blocking one.
  [[nodiscard]] std::vector<Stream> every_stream() {
    return {Stream(), Stream(nullptr, detail::DefaultStream::per_thread), new_stream(true), new_stream()};
  }
  /// It lives as long as the test.
  [[nodiscard]] Stream new_stream(bool blocking = false) {
    return streams_.emplace_back(backend().create_stream(blocking)).get();
  }

 private:
  std::vector<std::shared_ptr<CUstream_st>> streams_;
};

inline constexpr const char* kBlocked = "something waited for the held stream";

}  // namespace xferplan::test
