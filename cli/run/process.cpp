#include "cli/run/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <xferplan/error.hpp>

// NOLINTBEGIN(concurrency-mt-unsafe): the command has one thread.

namespace xferplan::cli {
namespace {

sigset_t only(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

bool is_stop(int signal) { return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU; }

bool is_pending(int signal) {
  sigset_t set;
  sigpending(&set);
  return sigismember(&set, signal) == 1;
}

/// Returns the signal, or -1 if it was not pending.
int take(int signal) {
  const sigset_t set = only(signal);
  const timespec no_wait{};
  return sigtimedwait(&set, nullptr, &no_wait);
}

void undergo(int signal) {
  const sigset_t set = only(signal);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &set, nullptr);
  sigprocmask(SIG_BLOCK, &set, nullptr);
}

/// SIGKILL cannot be passed on, so the child dies with this process instead.
pid_t fork_dependant() {
  const pid_t parent = getpid();
  const pid_t child = checked(fork(), "start a process");
  if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)) {
    _exit(EXIT_FAILURE);
  }
  return child;
}

std::array<int, 2> socket_pair() {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "open a socket pair");
  return ends;
}

/// An idle child that can tell whether it has received a signal.
class Witness {
 public:
  explicit Witness(bool in_own_group) : ends_(socket_pair()), pid_(fork_dependant()) {
    if (pid_ == 0) {
      answer();
    }
    close(ends_[1]);
    if (in_own_group) {
      setpgid(pid_, pid_);
    }
  }
  ~Witness() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
    close(ends_[0]);
  }
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;

  [[nodiscard]] bool received(int signal) const {
    // It may have been stopped. A SIGCONT would discard a pending stop. One that is sent to the thread is
    // kept apart from one that was sent to the process, and is taken first.
    if (!is_stop(signal)) {
      tgkill(pid_, pid_, SIGCONT);
    }
    int seen = 0;
    return send(ends_[0], &signal, sizeof signal, MSG_NOSIGNAL) > 0 &&
           read(ends_[0], &seen, sizeof seen) > 0 && seen == signal;
  }

 private:
  [[noreturn]] void answer() const {
    for (int signal = 0; read(ends_[1], &signal, sizeof signal) > 0;) {
      if (!is_stop(signal)) {
        take(SIGCONT);
      }
      signal = take(signal);
      send(ends_[1], &signal, sizeof signal, MSG_NOSIGNAL);
    }
    _exit(0);
  }

  std::array<int, 2> ends_;
  pid_t pid_;
};

/// A pipe that the program closes must not stay open here. Unlike this process's own descriptors, inherited
/// ones cannot be close-on-exec.
void close_inherited_descriptors() {
  std::error_code no_proc;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", no_proc)) {
    const int descriptor = std::stoi(entry.path().filename());
    if (descriptor != STDERR_FILENO && fcntl(descriptor, F_GETFD) == 0) {
      close(descriptor);
    }
  }
}

/// Stops this process if job control has stopped the program, since the shell waits for that. SIGSTOP does
/// not count: whoever sent it to the program alone will continue the program alone.
bool has_ended(pid_t program, int& status) {
  // A SIGCONT that is yet to be passed on may end the stop, so that comes first.
  while (waitpid(program, &status, is_pending(SIGCONT) ? WNOHANG : WNOHANG | WUNTRACED) != 0) {
    if (!WIFSTOPPED(status)) {
      return true;
    }
    if (is_stop(WSTOPSIG(status))) {
      undergo(WSTOPSIG(status));
    }
  }
  return false;
}

/// Lets the program start, with a byte to `gate`, and returns its wait status.
int relay_signals(pid_t program, int gate, const sigset_t& all) {
  // A signal to the whole process group, such as Ctrl-C, has reached the program already, and nothing in it
  // says so. It is the kind that reaches the insider alone: pkill and the like reach the outsider too.
  const Witness outsider(true);
  const Witness insider(false);
  send(gate, "", 1, MSG_NOSIGNAL);
  int status = 0;
  while (!has_ended(program, status)) {
    siginfo_t sent{};
    const int signal = sigwaitinfo(&all, &sent);
    if (signal == -1 || signal == SIGCHLD) {
      continue;
    }
    const bool to_group = insider.received(signal) && !outsider.received(signal);
    if ((!to_group || getpgid(program) != getpgrp()) && sent.si_pid != program) {
      kill(program, signal);
    }
    if (is_stop(signal)) {
      undergo(signal);  // The shell waits for this process to stop.
    }
  }
  return status;
}

}  // namespace

Ending supervise(const std::vector<std::string>& program) {
  std::vector<char*> arguments;
  arguments.reserve(program.size() + 1);
  for (const std::string& word : program) {
    arguments.push_back(const_cast<char*>(word.c_str()));
  }
  arguments.push_back(nullptr);

  sigset_t all;
  sigfillset(&all);
  sigset_t inherited_mask;
  sigprocmask(SIG_BLOCK, &all, &inherited_mask);
  // While SIGCHLD is ignored, a child's status is lost.
  const auto inherited_action = std::signal(SIGCHLD, SIG_DFL);

  const auto [parents_end, childs_end] = socket_pair();
  const pid_t child = fork_dependant();
  if (child == 0) {
    char go = 0;
    recv(childs_end, &go, 1, 0);
    std::signal(SIGCHLD, inherited_action);
    sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
    execvp(arguments.front(), arguments.data());
    const int error = errno;
    send(childs_end, &error, sizeof error, MSG_NOSIGNAL);
    _exit(EXIT_FAILURE);
  }
  close(childs_end);
  close_inherited_descriptors();
  Ending ending{.wait_status = relay_signals(child, parents_end, all)};
  recv(parents_end, &ending.exec_error, sizeof ending.exec_error, MSG_DONTWAIT);
  close(parents_end);
  return ending;
}

void end_likewise(int wait_status) {
  if (WIFEXITED(wait_status)) {
    _exit(WEXITSTATUS(wait_status));
  }
  // A core file of this process would replace the program's.
  prctl(PR_SET_DUMPABLE, 0);
  const int signal = WTERMSIG(wait_status);
  std::signal(signal, SIG_DFL);
  undergo(signal);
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
