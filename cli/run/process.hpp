#pragma once

#include <string>
#include <vector>

namespace xferplan::cli {

struct Ending {
  int exec_error = 0;  ///< The errno, if the program could not be started.
  int wait_status = 0;
};

/// Runs a program to its end, and passes on the signals that were meant for it. Afterwards this process has
/// every signal blocked, and of the descriptors that it inherited only standard error. Throws Error.
[[nodiscard]] Ending supervise(const std::vector<std::string>& program);

/// Exits with the program's status, or dies of its signal.
[[noreturn]] void end_likewise(int wait_status);

/// Returns a system call's result, or throws Error if that is -1.
int checked(int result, const char* action);

}  // namespace xferplan::cli
