#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <system_error>

#include <xferplan/copy.hpp>
#include <xferplan/error.hpp>
#include <xferplan/export.hpp>

namespace xferplan {

/// A file could not be opened, read or written, or it ended early. Its code() is ErrorCode::io.
class XFERPLAN_API FileError : public Error {
 public:
  FileError(const std::string& message, std::size_t bytes_moved, std::error_code cause)
      : Error(ErrorCode::io, message), bytes_moved_(bytes_moved), cause_(cause) {}

  /// So many bytes from the start of the range did arrive, on the device or in the file.
  [[nodiscard]] std::size_t bytes_moved() const noexcept { return bytes_moved_; }
  /// The system's error. There is none if the file ended early.
  [[nodiscard]] std::error_code cause() const noexcept { return cause_; }

 private:
  std::size_t bytes_moved_;
  std::error_code cause_;
};

// These calls follow the stream's earlier work, are complete on return, and return the plan that ran. They
// leave a descriptor's flags alone, and its position too if it is a file's or a disk's. Pipes, sockets,
// character devices and descriptors that append take offset 0. Safe from many threads. They throw Error.

/// Reads `bytes` from `offset` on into device or managed memory.
XFERPLAN_API Plan copy_from_file(void* dst, const std::filesystem::path& path, std::uint64_t offset,
                                 std::size_t bytes, Stream stream = {}, const Options& options = {});
XFERPLAN_API Plan copy_from_file(void* dst, int descriptor, std::uint64_t offset, std::size_t bytes,
                                 Stream stream = {}, const Options& options = {});

/// Writes `bytes` of device or managed memory from `offset` on. It creates a missing file, keeps the other
/// bytes of one that exists, and does not call fsync.
XFERPLAN_API Plan copy_to_file(const std::filesystem::path& path, std::uint64_t offset, const void* src,
                               std::size_t bytes, Stream stream = {}, const Options& options = {});
XFERPLAN_API Plan copy_to_file(int descriptor, std::uint64_t offset, const void* src, std::size_t bytes,
                               Stream stream = {}, const Options& options = {});

}  // namespace xferplan
