#include "engine/copies/file.hpp"

#include <algorithm>

#include "engine/host/files/page_cache.hpp"
#include "engine/host/pages.hpp"

namespace xferplan::detail {
namespace {

/// One thread reads less than this in the time that waking others would take.
constexpr std::size_t kSmallestSharedBytes = 256 * kKiB;
/// Enough to hide the cost of a system call.
constexpr std::size_t kCachedSliceBytes = 256 * kKiB;

}  // namespace

/// Reads and writes straight into and out of slots.
class FileRangeDescriptor::Host final : public HostSide {
 public:
  explicit Host(const FileRangeDescriptor& copy) : copy_(copy) {}

  void move(std::size_t offset, std::size_t bytes, std::byte* packed) const override {
    const std::size_t wanted = copy_.before_end(offset, bytes);
    if (const Progress progress = copy_.file_.move(offset, wanted, packed); progress.bytes < wanted) {
      const std::scoped_lock lock(copy_.failing_);
      if (offset + progress.bytes < copy_.end_) {
        copy_.end_ = offset + progress.bytes;
        copy_.error_ = progress.error;
      }
    }
  }
  [[nodiscard]] std::size_t slice_bytes() const override {
    const FileAccess& access = copy_.task_.file;
    return round_up(access.cached ? kCachedSliceBytes : kDiskRequestBytes, access.block_bytes);
  }
  [[nodiscard]] bool may_block() const override { return !copy_.task_.file.cached; }

 private:
  const FileRangeDescriptor& copy_;
};

/// Transfers only the bytes before the first failure. It also reports progress, because the calling thread
/// runs this for every chunk, even when other threads do all the file's I/O.
class FileRangeDescriptor::Device final : public DeviceSide {
 public:
  explicit Device(const FileRangeDescriptor& copy)
      : copy_(copy), device_(copy.driver(), copy.task_.direction, copy.memory_) {}

  void queue(std::size_t offset, std::size_t bytes, const Block& slot, StreamHandle stream) override {
    if (const std::size_t valid = copy_.before_end(offset, bytes); valid > 0) {
      device_.queue(offset, valid, slot, stream);
      copy_.reporter_.report_if_due();
    }
  }

 private:
  const FileRangeDescriptor& copy_;
  ContiguousDevice device_;
};

Task FileRangeDescriptor::task_for(const FileRange& range) {
  // Of the kinds of memory that a profile measures, a mapped file is the nearest to a file.
  Task task(Request{.bytes = range.bytes, .direction = range.direction, .memory = Memory::file_mapped});
  task.form = Form::file;
  return task;
}

FileRangeDescriptor::FileRangeDescriptor(Driver& driver, const Endpoints& ends, const void* memory,
                                         OpenFile& file, ProgressReporter& reporter)
    : CopyDescriptor(driver, ends),
      memory_(static_cast<std::byte*>(const_cast<void*>(memory))),
      file_(file),
      reporter_(reporter),
      task_(task_for(file.range())),
      end_(task_.bytes) {
  const bool reads = task_.direction == Direction::up;
  const bool cached = reads && task_.bytes >= kSmallestSharedBytes && file.is_cached();
  if (reads && !cached && task_.bytes >= kSmallestReadAheadBytes) {
    file.expect_disk();
  }
  // Writes to the page cache queue for the file's lock, so more threads would gain them nothing.
  task_.file = {.cached = cached,
                .from_disk = !file.is_sequential() && (file.is_direct() || (reads && !cached)),
                .sequential = file.is_sequential(),
                .block_bytes = file.is_direct() ? file.block_bytes() : 1};
}

std::size_t FileRangeDescriptor::before_end(std::size_t offset, std::size_t bytes) const {
  return std::clamp(end_.load(), offset, offset + bytes) - offset;
}

void FileRangeDescriptor::queue_directly(StreamHandle stream) const {
  const std::size_t chunk_bytes = std::min(task_.bytes, kMaxChunkBytes);
  const Mapping buffer = Mapping::anonymous(chunk_bytes);
  const Host host(*this);
  Device device(*this);
  for (std::size_t offset = 0; offset < end_; offset += chunk_bytes) {
    const std::size_t bytes = std::min(chunk_bytes, task_.bytes - offset);
    if (task_.direction == Direction::up) {
      host.move(offset, bytes, buffer.data());
    }
    queue_to_the_end(driver(), stream, [&] { device.queue(offset, bytes, {.host = buffer.data()}, stream); });
    if (task_.direction == Direction::down) {
      host.move(offset, bytes, buffer.data());
    }
  }
}

Sides FileRangeDescriptor::sides(const Plan& /*plan*/, const AuxBuffers& /*aux*/) const {
  return {std::make_unique<Host>(*this), std::make_unique<Device>(*this)};
}

}  // namespace xferplan::detail
