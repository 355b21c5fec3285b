#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <variant>
#include <xferplan/files.hpp>

#include "engine/driver_scopes.hpp"
#include "planner/units.hpp"

namespace xferplan::detail {

/// O_DIRECT takes offsets, lengths and addresses that are multiples of this on every common disk.
inline constexpr std::size_t kDirectAlignment = 4 * kKiB;

/// The bytes that a caller named. Direction::up reads them, and Direction::down writes them.
struct FileRange {
  std::variant<std::filesystem::path, int> file;
  std::uint64_t offset = 0;
  std::size_t bytes = 0;
  Direction direction = Direction::up;
};

/// How far a read or write came. If that is short and there is no error, the file ended.
struct Progress {
  std::size_t bytes = 0;
  int error = 0;
};

/// A range of a file, disk, pipe or socket, ready to be read or written. Offsets count from the range's
/// start.
class OpenFile : Immovable {
 public:
  /// Throws FileError, or Error: invalid_argument or out_of_range.
  explicit OpenFile(const FileRange& range);

  [[nodiscard]] const FileRange& range() const { return range_; }
  /// Then one thread must move the bytes, first to last.
  [[nodiscard]] bool is_sequential() const { return !seekable_ || appends_; }
  [[nodiscard]] bool is_direct() const { return direct_; }
  /// Whether reading it is unlikely to wait.
  [[nodiscard]] bool is_cached() const;
  /// Reads past the page cache from now on, or else ahead into it. A caller's descriptor cannot be opened
  /// again with O_DIRECT: closing that one would drop the process's locks on the file.
  void expect_disk();

  /// Safe from many threads, unless it is sequential.
  [[nodiscard]] Progress move(std::size_t offset, std::size_t bytes, std::byte* memory) const;

  /// Throws FileError for a range that came only so far.
  [[noreturn]] void fail(const Progress& progress) const;
  /// Throws FileError, since a network file system may report a failed write only now.
  void close();

 private:
  struct Owned : Immovable {
    ~Owned();
    int descriptor = -1;
  };

  [[nodiscard]] bool reads() const { return range_.direction == Direction::up; }
  [[nodiscard]] std::string name() const;
  void inspect();
  [[nodiscard]] ssize_t move_some(std::uint64_t position, std::size_t bytes, std::byte* memory) const;
  [[nodiscard]] ssize_t read_direct(std::uint64_t position, std::size_t bytes, std::byte* memory) const;

  const FileRange& range_;
  Owned owned_;
  int descriptor_ = -1;
  bool seekable_ = false;
  bool appends_ = false;
  bool direct_ = false;
  bool reads_ahead_ = false;
};

}  // namespace xferplan::detail
