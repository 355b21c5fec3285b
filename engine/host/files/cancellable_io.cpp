#include "engine/host/files/cancellable_io.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

namespace xferplan::detail {
namespace {

constexpr int kPollMilliseconds = 20;
/// A terminal does not say how much room it has. If even this blocks, a signal still ends the write.
constexpr std::size_t kTerminalWriteBytes = 256;

int fail_with(int error) {
  errno = error;
  return -1;
}

/// One poll, and a report if it is due. A negative descriptor is never ready.
bool poll_and_report(int descriptor, bool reads, ProgressReporter& reporter) {
  pollfd ready{.fd = descriptor, .events = static_cast<short>(reads ? POLLIN : POLLOUT), .revents = 0};
  if (poll(&ready, 1, reporter.can_cancel() ? kPollMilliseconds : -1) > 0) {
    return true;
  }
  reporter.report_if_due();
  return false;
}

}  // namespace

int open_cancellably(const std::filesystem::path& path, int flags, ProgressReporter& reporter) {
  std::error_code left_to_open;
  const bool polls = reporter.can_cancel() && std::filesystem::is_fifo(path, left_to_open);
  while (!reporter.is_cancelled()) {
    const int descriptor = open(path.c_str(), polls ? flags | O_NONBLOCK : flags, 0666);
    if (descriptor >= 0) {
      // Until a writer opens the FIFO, a read would report end of file.
      if (!polls || (flags & O_ACCMODE) != O_RDONLY || await_ready(descriptor, true, reporter)) {
        return descriptor;
      }
      close(descriptor);
    } else if (polls && errno == ENXIO) {
      // The FIFO has no reader yet. That cannot be polled for, so sleep and retry.
      poll_and_report(-1, false, reporter);
    } else if (errno == EINTR) {
      reporter.report();
    } else {
      return -1;
    }
  }
  return fail_with(ECANCELED);
}

bool await_ready(int descriptor, bool reads, ProgressReporter& reporter) {
  while (!reporter.is_cancelled()) {
    if (poll_and_report(descriptor, reads, reporter)) {
      return true;
    }
  }
  return false;
}

CancellableIo::CancellableIo(int descriptor, mode_t mode, int flags, bool reads, ProgressReporter& reporter)
    : descriptor_(descriptor), reads_(reads), reporter_(reporter), kind_(kind_for(mode, flags)) {}

CancellableIo::Kind CancellableIo::kind_for(mode_t mode, int flags) const {
  // The wrong end of a pipe never polls ready, so let the plain call report the error.
  const bool wrong_end = (flags & O_ACCMODE) == (reads_ ? O_WRONLY : O_RDONLY);
  if (!reporter_.can_cancel() || (flags & O_NONBLOCK) != 0 || wrong_end) {
    return Kind::plain;
  }
  if (S_ISFIFO(mode)) {
    return Kind::pipe;
  }
  if (S_ISSOCK(mode)) {
    return Kind::socket;
  }
  // With any other VMIN, a terminal's read may return though poll() would not.
  termios settings{};
  const bool pollable = S_ISCHR(mode) && tcgetattr(descriptor_, &settings) == 0 &&
                        (!reads_ || (settings.c_lflag & ICANON) != 0 || settings.c_cc[VMIN] == 1);
  return pollable ? Kind::terminal : Kind::plain;
}

/// What a write takes without blocking, once poll() has found room.
std::size_t CancellableIo::writable_bytes() const {
  if (kind_ == Kind::terminal) {
    return kTerminalWriteBytes;
  }
  int unread = 0;
  const bool empty = ioctl(descriptor_, FIONREAD, &unread) == 0 && unread == 0;
  return static_cast<std::size_t>(std::max(empty ? fcntl(descriptor_, F_GETPIPE_SZ) : 0, PIPE_BUF));
}

ssize_t CancellableIo::move_on_socket(std::size_t bytes, std::byte* memory) const {
  const Clock::time_point begun = Clock::now();
  while (!reporter_.is_cancelled()) {
    const ssize_t count = reads_ ? recv(descriptor_, memory, bytes, MSG_DONTWAIT)
                                 : send(descriptor_, memory, bytes, MSG_DONTWAIT);
    if (count >= 0 || errno != EAGAIN) {
      return count;
    }
    // The socket's time-out holds, as it would in a call that blocks.
    timeval limit{};
    socklen_t size = sizeof limit;
    getsockopt(descriptor_, SOL_SOCKET, reads_ ? SO_RCVTIMEO : SO_SNDTIMEO, &limit, &size);
    const double seconds = static_cast<double>(limit.tv_sec) + static_cast<double>(limit.tv_usec) / 1e6;
    if (seconds > 0 && seconds_since(begun) >= seconds) {
      return fail_with(EAGAIN);
    }
    poll_and_report(descriptor_, reads_, reporter_);
  }
  return fail_with(ECANCELED);
}

ssize_t CancellableIo::move_some(std::size_t bytes, std::byte* memory) const {
  if (kind_ == Kind::socket) {
    return move_on_socket(bytes, memory);
  }
  if (kind_ != Kind::plain && !await_ready(descriptor_, reads_, reporter_)) {
    return fail_with(ECANCELED);
  }
  if (reads_) {
    return read(descriptor_, memory, bytes);
  }
  return write(descriptor_, memory, kind_ == Kind::plain ? bytes : std::min(bytes, writable_bytes()));
}

}  // namespace xferplan::detail
