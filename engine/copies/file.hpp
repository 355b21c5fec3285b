#pragma once

#include <algorithm>
#include <atomic>
#include <mutex>

#include "engine/host/files/open_file.hpp"
#include "engine/staging/sides.hpp"

namespace xferplan::detail {

/// Reads and writes straight into and out of slots. A failure does not stop the copy but moves its end, so
/// that every byte before the first failure arrives, in whatever order the threads meet them.
class FileHost final : public HostSide {
 public:
  FileHost(const OpenFile& file, std::size_t slice_bytes, bool may_block)
      : file_(file), slice_bytes_(slice_bytes), may_block_(may_block), end_(file.range().bytes) {}

  void move(std::size_t offset, std::size_t bytes, std::byte* packed) const override {
    const std::size_t wanted = before_end(offset, bytes);
    if (const Progress progress = file_.move(offset, wanted, packed); progress.bytes < wanted) {
      const std::scoped_lock lock(failing_);
      if (offset + progress.bytes < end_) {
        end_ = offset + progress.bytes;
        error_ = progress.error;
      }
    }
  }
  [[nodiscard]] std::size_t slice_bytes() const override { return slice_bytes_; }
  [[nodiscard]] bool may_block() const override { return may_block_; }

  /// How many of these bytes come before the first failure.
  [[nodiscard]] std::size_t before_end(std::size_t offset, std::size_t bytes) const {
    return std::clamp(end_.load(), offset, offset + bytes) - offset;
  }
  /// Read it once no thread moves bytes.
  [[nodiscard]] Progress progress() const { return {end_, error_}; }

 private:
  const OpenFile& file_;
  std::size_t slice_bytes_;
  bool may_block_;
  mutable std::mutex failing_;
  mutable std::atomic<std::size_t> end_;
  mutable int error_ = 0;
};

/// Carries only what lies before the file's first failure. It also reports progress, because a caller
/// that leaves the file to other threads still comes here for every chunk.
class FileDevice final : public DeviceSide {
 public:
  FileDevice(Driver& driver, Direction direction, std::byte* memory, const FileHost& host,
             ProgressReporter& reporter)
      : device_(driver, direction, memory), host_(host), reporter_(reporter) {}

  void queue(std::size_t offset, std::size_t bytes, const Block& slot, StreamHandle stream) override {
    if (const std::size_t valid = host_.before_end(offset, bytes); valid > 0) {
      device_.queue(offset, valid, slot, stream);
      reporter_.report_if_due();
    }
  }

 private:
  ContiguousDevice device_;
  const FileHost& host_;
  ProgressReporter& reporter_;
};

}  // namespace xferplan::detail
