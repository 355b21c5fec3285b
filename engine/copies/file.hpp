#pragma once

#include <atomic>
#include <mutex>

#include "engine/copies/descriptor.hpp"
#include "engine/host/files/open_file.hpp"

namespace xferplan::detail {

/// A range of an open file, and device or managed memory. Its copy always blocks.
/// A failed read or write does not stop the copy but moves its end, so that every byte before the first
/// failure arrives, in whatever order the threads meet them.
class FileRangeDescriptor final : public CopyDescriptor {
 public:
  /// It looks at the page cache, and may have the file bypass it.
  FileRangeDescriptor(Driver& driver, const Endpoints& ends, const void* memory, OpenFile& file,
                      ProgressReporter& reporter);

  /// What is known before the file is opened.
  [[nodiscard]] static Task task_for(const FileRange& range);

  [[nodiscard]] Task task() const override { return task_; }
  [[nodiscard]] std::span<std::byte> host_range() const override { return {}; }
  /// The file and CUDA's call take turns with one pageable buffer. It is complete on return.
  void queue_directly(StreamHandle stream) const override;
  [[nodiscard]] Sides sides(const Plan& plan, const AuxBuffers& aux) const override;

  /// How far the copy came. Read it once no thread moves bytes.
  [[nodiscard]] Progress progress() const { return {end_, error_}; }

 private:
  class Host;
  class Device;

  /// How many of these bytes come before the first failure.
  [[nodiscard]] std::size_t before_end(std::size_t offset, std::size_t bytes) const;

  std::byte* memory_;
  const OpenFile& file_;
  ProgressReporter& reporter_;
  Task task_;

  mutable std::mutex failing_;
  mutable std::atomic<std::size_t> end_;
  mutable int error_ = 0;
};

}  // namespace xferplan::detail
