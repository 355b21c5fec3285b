#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <xferplan/files.hpp>

#include "base/immovable.hpp"
#include "engine/host/files/cancellable_io.hpp"
#include "engine/host/files/progress_reporter.hpp"

namespace xferplan::detail {

/// The bytes that a caller named. Direction::up reads them, and Direction::down writes them.
struct FileRange {
  std::variant<std::filesystem::path, int> file;
  std::optional<std::uint64_t> offset = 0;  ///< None for the descriptor's position.
  std::size_t bytes = 0;
  Direction direction = Direction::up;
};

/// The bytes that a read or write moved. A short count without an error means end of file.
struct Progress {
  std::size_t bytes = 0;
  int error = 0;
};

/// A range of a file, disk, pipe or socket, ready to be read or written. Offsets count from the range's
/// start.
class OpenFile : Immovable {
 public:
  /// Throws FileError, or Error: invalid_argument or out_of_range.
  OpenFile(const FileRange& range, ProgressReporter& reporter);

  [[nodiscard]] const FileRange& range() const { return range_; }
  /// Whether one thread must move the bytes, first to last.
  [[nodiscard]] bool is_sequential() const { return in_order_.has_value() || appends_; }
  [[nodiscard]] bool is_direct() const { return direct_; }
  /// With O_DIRECT, requests should start and end at multiples of this.
  [[nodiscard]] std::size_t block_bytes() const { return block_bytes_; }
  /// Whether reading it is unlikely to wait.
  [[nodiscard]] bool is_cached() const;
  /// Switches to O_DIRECT if possible, and otherwise to read-ahead. A caller's descriptor is never reopened
  /// with O_DIRECT, because closing the duplicate would drop the process's locks on the file.
  void expect_disk();

  /// Safe from many threads, unless it is sequential.
  [[nodiscard]] Progress move(std::size_t offset, std::size_t bytes, std::byte* memory) const;

  /// Advances the file position if that was asked for, and closes a file opened by path. Throws what the
  /// progress callback threw, or FileError if the copy was short or cancelled.
  void finish(const Progress& progress);

 private:
  struct Owned : Immovable {
    ~Owned();
    int descriptor = -1;
  };

  [[nodiscard]] bool reads() const { return range_.direction == Direction::up; }
  [[nodiscard]] std::string name() const;
  [[noreturn]] void fail(const Progress& progress) const;
  void inspect();
  void check_direct_write(std::size_t alignment) const;
  [[nodiscard]] ssize_t move_some(std::uint64_t position, std::size_t bytes, std::byte* memory) const;
  [[nodiscard]] ssize_t read_direct(std::uint64_t position, std::size_t bytes, std::byte* memory) const;

  const FileRange& range_;
  ProgressReporter& reporter_;
  Owned owned_;
  int descriptor_ = -1;
  /// Present if the bytes go through read() or write(), which advance the position themselves.
  std::optional<CancellableIo> in_order_;
  std::uint64_t start_ = 0;
  std::size_t block_bytes_ = 0;
  bool seekable_ = false;
  bool appends_ = false;
  mutable std::atomic<bool> direct_{false};
  bool expects_disk_ = false;
};

}  // namespace xferplan::detail
