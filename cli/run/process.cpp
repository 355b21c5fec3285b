#include "cli/run/process.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <xferplan/error.hpp>

#include "base/one_line.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe): the command has one thread.

namespace xferplan::cli {

int exec_program(const std::vector<std::string>& program, std::ostream& err) {
  constexpr int kExitCannotRun = 126;
  constexpr int kExitNotFound = 127;
  std::vector<char*> arguments;
  arguments.reserve(program.size() + 1);
  for (const std::string& word : program) {
    arguments.push_back(const_cast<char*>(word.c_str()));
  }
  arguments.push_back(nullptr);
  execvp(arguments.front(), arguments.data());
  const int error = errno;
  err << fmt::format("xferplan: cannot run '{}': {}; check its name, its permissions and PATH\n",
                     detail::one_line(program.front()), std::strerror(error))
      << std::flush;
  return error == ENOENT ? kExitNotFound : kExitCannotRun;
}

int fork_and_wait(const std::function<int()>& child) {
  const auto inherited_interrupt = std::signal(SIGINT, SIG_IGN);
  const auto inherited_quit = std::signal(SIGQUIT, SIG_IGN);
  // While SIGCHLD is ignored, a child's status is lost.
  const auto inherited_child = std::signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid();
  const pid_t pid = checked(fork(), "start a process");
  if (pid == 0) {
    std::signal(SIGINT, inherited_interrupt);
    std::signal(SIGQUIT, inherited_quit);
    std::signal(SIGCHLD, inherited_child);
    // Whoever kills the waiting process means to end the program.
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    _exit(getppid() == parent ? child() : EXIT_FAILURE);
  }
  int status = 0;
  checked(static_cast<int>(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0))), "wait for the program");
  return status;
}

void end_likewise(int wait_status) {
  if (WIFEXITED(wait_status)) {
    _exit(WEXITSTATUS(wait_status));
  }
  // A core file of this process would replace the program's.
  prctl(PR_SET_DUMPABLE, 0);
  const int signal = WTERMSIG(wait_status);
  std::signal(signal, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  raise(signal);
  _exit(128 + signal);  // A container's first process cannot die of its own signal.
}

int checked(int result, const char* action) {
  if (result == -1) {
    throw Error(ErrorCode::io, fmt::format("cannot {}: {}; check the limits of this user or container",
                                           action, std::strerror(errno)));
  }
  return result;
}

}  // namespace xferplan::cli

// NOLINTEND(concurrency-mt-unsafe)
