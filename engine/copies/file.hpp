#pragma once

#include <atomic>
#include <mutex>

#include "engine/copies/descriptor.hpp"
#include "engine/host/files/open_file.hpp"

namespace xferplan::detail {

/// A copy between a range of an open file and device or managed memory. It always blocks.
/// A failed read or write shortens the copy instead of aborting it, so every byte before the first failure
/// arrives, in whatever order the threads work.
class FileRangeDescriptor final : public CopyDescriptor {
 public:
  /// Checks the page cache, and may switch the file to O_DIRECT.
  FileRangeDescriptor(Driver& driver, const Endpoints& ends, const void* memory, OpenFile& file,
                      ProgressReporter& reporter);

  /// What is known before the file is opened.
  [[nodiscard]] static Task task_for(const FileRange& range);

  [[nodiscard]] Task task() const override { return task_; }
  [[nodiscard]] std::span<std::byte> host_range() const override { return {}; }
  /// Alternates file I/O and CUDA's call through one pageable buffer. The copy is complete on return.
  void queue_directly(StreamHandle stream) const override;
  [[nodiscard]] Sides sides(const Plan& plan, const AuxBuffers& aux) const override;

  /// The bytes moved, and any error. Read it only after all threads have finished.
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
