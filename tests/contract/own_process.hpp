#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>

#include "tests/contract/backend.hpp"

namespace xferplan::test {

/// After so long, a child process counts as hung.
inline constexpr unsigned kChildSeconds = 120;

/// Runs tests in a new process of this program, with these variables set. One must run, and none fail.
inline void expect_tests_pass(const std::string& filter, const std::string& variables) {
  const std::string command = "unset GTEST_TOTAL_SHARDS GTEST_SHARD_INDEX GTEST_OUTPUT; " + variables +
                              " /proc/" + std::to_string(getpid()) +
                              "/exe --gtest_color=no '--gtest_filter=" + filter + "' 2>&1";
  std::FILE* child = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor)
  ASSERT_NE(child, nullptr);
  std::string output;
  for (int letter = 0; (letter = std::fgetc(child)) != EOF;) {
    output += static_cast<char>(letter);
  }
  EXPECT_EQ(pclose(child), 0) << output;
  EXPECT_NE(output.find("[ RUN "), std::string::npos) << output;
}

/// Runs the body of a TEST in a new process, which has used neither the library nor CUDA.
inline void in_own_process(const std::function<void()>& body) {
  if (secure_getenv("IN_OWN_PROCESS") != nullptr) {
    alarm(kChildSeconds);
    body();
    return;
  }
  if (open_backend(backend_names().front()) == nullptr) {
    GTEST_SKIP() << "there is no GPU";
  }
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  expect_tests_pass(std::string(test.test_suite_name()) + "." + test.name(), "IN_OWN_PROCESS=1");
}

/// Runs a body in a forked child. Its destructor waits for that, and fails the test if the body has.
class Forked : detail::Immovable {
 public:
  explicit Forked(const std::function<void()>& body) : child_(std::fflush(stdout) == 0 ? fork() : -1) {
    if (child_ == 0) {
      alarm(kChildSeconds);
      EXPECT_NO_THROW(body());
      std::_Exit(std::fflush(stdout) != 0 || testing::Test::HasFailure() ? EXIT_FAILURE : EXIT_SUCCESS);
    }
  }
  ~Forked() {
    int status = -1;
    EXPECT_EQ(waitpid(child_, &status, 0), child_);
    EXPECT_EQ(status, 0) << "in the forked child";
  }

 private:
  pid_t child_;
};

}  // namespace xferplan::test
