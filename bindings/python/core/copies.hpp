#pragma once

#include <unistd.h>

#include <memory>
#include <utility>
#include <vector>
#include <xferplan/async.hpp>

#include "bindings/python/core/view.hpp"

namespace xferplan::python {

/// Destinations and their sources. The two of a pair have the same shape and dtype.
using Pairs = std::vector<std::pair<const View*, const View*>>;

/// The transfers of one copy_async(). It keeps their arrays alive until they have ended.
class QueuedCopy {
 public:
  /// Queues the pairs that have a side on a GPU.
  [[nodiscard]] static std::shared_ptr<QueuedCopy> start(const Pairs& pairs);

  QueuedCopy() = default;
  ~QueuedCopy();
  QueuedCopy(const QueuedCopy&) = delete;
  QueuedCopy& operator=(const QueuedCopy&) = delete;
  QueuedCopy(QueuedCopy&&) = delete;
  QueuedCopy& operator=(QueuedCopy&&) = delete;

  /// The streams that its copies run in.
  [[nodiscard]] const std::vector<GpuStream>& streams() const { return streams_; }
  [[nodiscard]] bool done();
  /// Throws the first Error, after all the copies have ended.
  void wait();

 private:
  /// Empty in a forked child, which has neither the GPU nor the workers to finish them.
  [[nodiscard]] std::span<const Transfer> transfers() const;
  void release_arrays();

  std::vector<GpuStream> streams_;
  std::vector<Transfer> transfers_;
  std::vector<nb::object> owners_;
  pid_t process_ = getpid();
};

/// Copies the pairs that have a side on a GPU, and returns when they are complete.
void copy_now(const Pairs& pairs);

/// Whether a graph is capturing the stream of any of the arrays.
[[nodiscard]] bool is_captured(const Pairs& pairs);
void refuse_if_captured(const Pairs& pairs);

/// Waits for the earlier work in the arrays' streams, which may still use host arrays.
void await_turn(const Pairs& pairs);

/// The indices of the pairs whose source some destination may overwrite.
[[nodiscard]] std::vector<std::size_t> overlapped_sources(const Pairs& pairs);

}  // namespace xferplan::python
