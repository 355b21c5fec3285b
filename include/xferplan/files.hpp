#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <system_error>

#include <xferplan/copy.hpp>
#include <xferplan/error.hpp>
#include <xferplan/export.hpp>

namespace xferplan {

/// A file could not be opened, read or written, or it ended early. Its code() is ErrorCode::io, or
/// ErrorCode::cancelled if a FileProgress stopped the copy.
class XFERPLAN_API FileError : public Error {
 public:
  FileError(const std::string& message, std::size_t bytes_moved, std::error_code cause)
      : FileError(ErrorCode::io, message, bytes_moved, cause) {}
  FileError(ErrorCode code, const std::string& message, std::size_t bytes_moved, std::error_code cause)
      : Error(code, message), bytes_moved_(bytes_moved), cause_(cause) {}

  /// How many bytes from the start of the range did arrive, on the device or in the file.
  [[nodiscard]] std::size_t bytes_moved() const noexcept { return bytes_moved_; }
  /// The system's error. There is none if the file ended early.
  [[nodiscard]] std::error_code cause() const noexcept { return cause_; }

 private:
  std::size_t bytes_moved_;
  std::error_code cause_;
};

/// Where a descriptor's range starts: a number of bytes from the file's start, or kCurrentPosition.
class FileOffset {
 public:
  constexpr FileOffset(std::uint64_t bytes) : bytes_(bytes) {}
  constexpr explicit FileOffset(std::nullopt_t /*none*/) {}

  /// None for kCurrentPosition.
  [[nodiscard]] constexpr std::optional<std::uint64_t> bytes() const { return bytes_; }

 private:
  std::optional<std::uint64_t> bytes_;
};

/// Starts at the descriptor's position and advances it by the bytes moved, as read() and write() do.
inline constexpr FileOffset kCurrentPosition{std::nullopt};

/// Called on the calling thread with the bytes read or written so far, at most about ten times a second, and
/// also while a pipe, socket or terminal stalls. Return false, or throw, to cancel the copy.
using FileProgress = std::function<bool(std::size_t bytes)>;

// These calls follow the stream's earlier work, are complete on return, and return the plan that ran. They
// leave a descriptor's flags alone. A numeric offset leaves a file's or a disk's position alone too, and must
// be 0 for pipes, sockets, character devices and descriptors that append. Safe from many threads. They throw
// Error.

/// Reads `bytes` from `offset` on into device or managed memory.
XFERPLAN_API Plan copy_from_file(void* dst, const std::filesystem::path& path, std::uint64_t offset,
                                 std::size_t bytes, Stream stream = {}, const Options& options = {});
XFERPLAN_API Plan copy_from_file(void* dst, int descriptor, std::uint64_t offset, std::size_t bytes,
                                 Stream stream = {}, const Options& options = {});
XFERPLAN_API Plan copy_from_file(void* dst, const std::filesystem::path& path, std::uint64_t offset,
                                 std::size_t bytes, Stream stream, const Options& options,
                                 const FileProgress& progress);
XFERPLAN_API Plan copy_from_file(void* dst, int descriptor, FileOffset offset, std::size_t bytes,
                                 Stream stream = {}, const Options& options = {},
                                 const FileProgress& progress = {});

/// Writes `bytes` of device or managed memory from `offset` on. It creates a missing file, keeps the other
/// bytes of one that exists, and does not call fsync.
XFERPLAN_API Plan copy_to_file(const std::filesystem::path& path, std::uint64_t offset, const void* src,
                               std::size_t bytes, Stream stream = {}, const Options& options = {});
XFERPLAN_API Plan copy_to_file(int descriptor, std::uint64_t offset, const void* src, std::size_t bytes,
                               Stream stream = {}, const Options& options = {});
XFERPLAN_API Plan copy_to_file(const std::filesystem::path& path, std::uint64_t offset, const void* src,
                               std::size_t bytes, Stream stream, const Options& options,
                               const FileProgress& progress);
XFERPLAN_API Plan copy_to_file(int descriptor, FileOffset offset, const void* src, std::size_t bytes,
                               Stream stream = {}, const Options& options = {},
                               const FileProgress& progress = {});

}  // namespace xferplan
