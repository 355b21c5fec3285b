#pragma once

#include <functional>
#include <ostream>
#include <string>
#include <vector>

namespace xferplan::cli {

/// Replaces this process with the program. If that fails, it says why and returns the status that a shell
/// would.
[[nodiscard]] int exec_program(const std::vector<std::string>& program, std::ostream& err);

/// Calls `child` in a new process, which exits with what it returns, and returns that process's wait status.
/// Like time(1), this process ignores SIGINT and SIGQUIT, which the terminal sends to both. Throws Error.
[[nodiscard]] int fork_and_wait(const std::function<int()>& child);

/// Exits with the program's status, or dies of its signal.
[[noreturn]] void end_likewise(int wait_status);

/// Returns a system call's result, or throws Error if that is -1.
int checked(int result, const char* action);

}  // namespace xferplan::cli
