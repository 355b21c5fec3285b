#include "engine/files/open_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <limits>

#include "engine/files/page_cache.hpp"
#include "engine/host/pages.hpp"
#include "planner/one_line.hpp"

namespace xferplan::detail {
namespace {

const char* remedy_for(int error) {
  switch (error) {
    case 0:
      return "check the offset and the length";
    case ENOSPC:
    case EDQUOT:
      return "free some space, or write elsewhere";
    case EFBIG:
      return "raise the limit on file size, or write less";
    case EPIPE:
    case ECONNRESET:
      return "check why the other end closed";
    case EBADF:
      return "pass a descriptor that is open for that";
    case EAGAIN:
      return "raise the socket's time-out";
    case ENOENT:
    case ENOTDIR:
    case EISDIR:
    case EACCES:
    case EROFS:
      return "check the path and its permissions";
    default:
      return "check the file and its device";
  }
}

}  // namespace

OpenFile::Owned::~Owned() {
  if (descriptor >= 0) {
    ::close(descriptor);
  }
}

OpenFile::OpenFile(const FileRange& range) : range_(range) {
  if (range.offset > static_cast<std::uint64_t>(std::numeric_limits<off_t>::max()) - range.bytes) {
    throw Error(
        ErrorCode::out_of_range,
        fmt::format("{} bytes at offset {} lie past the end of any file; check the offset for an overflow",
                    range.bytes, range.offset));
  }
  if (const auto* path = std::get_if<std::filesystem::path>(&range.file)) {
    const int flags = (reads() ? O_RDONLY : O_WRONLY | O_CREAT) | O_CLOEXEC | O_NOCTTY;
    descriptor_ = owned_.descriptor = static_cast<int>(TEMP_FAILURE_RETRY(open(path->c_str(), flags, 0666)));
    if (descriptor_ < 0) {
      fail({.error = errno});
    }
  } else {
    descriptor_ = std::get<int>(range.file);
  }
  inspect();
}

void OpenFile::inspect() {
  struct stat status{};
  const int flags = fcntl(descriptor_, F_GETFL);
  if (flags < 0 || fstat(descriptor_, &status) != 0) {
    fail({.error = errno});
  }
  seekable_ = S_ISREG(status.st_mode) || S_ISBLK(status.st_mode);
  appends_ = !reads() && (flags & O_APPEND) != 0;
  direct_ = seekable_ && (flags & O_DIRECT) != 0;
  if (S_ISDIR(status.st_mode)) {
    fail({.error = EISDIR});
  }
  if (is_sequential() && range_.offset != 0) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("{} {}, but the offset is {}; pass 0", name(),
                            seekable_ ? "only appends" : "has no positions", range_.offset));
  }
  if (direct_ && !reads() && (range_.offset | range_.bytes) % kDirectAlignment != 0) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("{} has O_DIRECT, which writes whole blocks; make the offset and the length "
                            "multiples of {}, or open the file without it",
                            name(), kDirectAlignment));
  }
}

std::string OpenFile::name() const {
  const auto* path = std::get_if<std::filesystem::path>(&range_.file);
  return path != nullptr ? fmt::format("'{}'", one_line(path->native()))
                         : fmt::format("descriptor {}", descriptor_);
}

bool OpenFile::is_cached() const {
  return seekable_ && !direct_ && detail::is_cached(descriptor_, range_.offset, range_.bytes);
}

void OpenFile::expect_disk() {
  direct_ = direct_ || (seekable_ && owned_.descriptor >= 0 && fcntl(descriptor_, F_SETFL, O_DIRECT) == 0);
  reads_ahead_ = seekable_ && !direct_;
}

ssize_t OpenFile::read_direct(std::uint64_t position, std::size_t bytes, std::byte* memory) const {
  if ((position | reinterpret_cast<std::uintptr_t>(memory)) % kDirectAlignment == 0 &&
      bytes >= kDirectAlignment) {
    return pread(descriptor_, memory, round_down(bytes, kDirectAlignment), static_cast<off_t>(position));
  }
  const std::size_t lead = position % kDirectAlignment;
  const std::size_t blocks_bytes = round_up(lead + bytes, kDirectAlignment);
  const Mapping blocks = Mapping::anonymous(blocks_bytes);
  const ssize_t count = pread(descriptor_, blocks.data(), blocks_bytes, static_cast<off_t>(position - lead));
  if (count < 0) {
    return count;
  }
  const std::size_t wanted = std::clamp(static_cast<std::size_t>(count), lead, lead + bytes) - lead;
  std::memcpy(memory, blocks.data() + lead, wanted);
  return static_cast<ssize_t>(wanted);
}

ssize_t OpenFile::move_some(std::uint64_t position, std::size_t bytes, std::byte* memory) const {
  if (!seekable_) {
    return reads() ? read(descriptor_, memory, bytes) : write(descriptor_, memory, bytes);
  }
  if (!reads()) {
    // With O_APPEND, Linux ignores the position.
    return pwrite(descriptor_, memory, bytes, static_cast<off_t>(position));
  }
  return direct_ ? read_direct(position, bytes, memory)
                 : pread(descriptor_, memory, bytes, static_cast<off_t>(position));
}

Progress OpenFile::move(std::size_t offset, std::size_t bytes, std::byte* memory) const {
  if (reads_ahead_) {
    read_ahead(descriptor_, range_.offset, range_.bytes, offset, bytes);
  }
  std::size_t done = 0;
  while (done < bytes) {
    const ssize_t count = move_some(range_.offset + offset + done, bytes - done, memory + done);
    const int error = count < 0 ? errno : 0;
    if (count > 0) {
      done += static_cast<std::size_t>(count);
    } else if (error == EAGAIN && (fcntl(descriptor_, F_GETFL) & O_NONBLOCK) != 0) {
      pollfd ready{.fd = descriptor_, .events = static_cast<short>(reads() ? POLLIN : POLLOUT), .revents = 0};
      poll(&ready, 1, -1);
    } else if (error != EINTR) {
      return {done, error};
    }
  }
  return {done};
}

void OpenFile::fail(const Progress& progress) const {
  const std::error_code cause(progress.error, std::generic_category());
  throw FileError(fmt::format("cannot {} {}: {}, with {} of {} bytes moved; {}", reads() ? "read" : "write",
                              name(), cause ? cause.message() : "it ended early", progress.bytes,
                              range_.bytes, remedy_for(progress.error)),
                  progress.bytes, cause);
}

void OpenFile::close() {
  const int descriptor = std::exchange(owned_.descriptor, -1);
  if (descriptor >= 0 && ::close(descriptor) != 0 && errno != EINTR && !reads()) {
    fail({.error = errno});
  }
}

}  // namespace xferplan::detail
