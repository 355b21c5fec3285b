#include "bindings/python/core/copies.hpp"

#include <algorithm>
#include <exception>
#include <xferplan/copy_shapes.hpp>

#include "bindings/python/core/without_gil.hpp"

namespace xferplan::python {
namespace {

/// The copies that run in one stream.
struct StreamGroup {
  GpuStream gpu_stream;
  Moves moves = {};
  /// The sources' streams, where they differ from `gpu_stream`.
  std::vector<GpuStream> source_streams = {};
};

/// A copy runs in its destination's stream, or else in its source's.
std::vector<StreamGroup> group_by_stream(const Pairs& pairs) {
  std::vector<StreamGroup> groups;
  for (const auto& [dst, src] : pairs) {
    const std::optional<GpuStream> gpu_stream = dst->gpu_stream ? dst->gpu_stream : src->gpu_stream;
    if (!gpu_stream || dst->layout.bytes() == 0) {
      continue;
    }
    auto group = std::ranges::find(groups, *gpu_stream, &StreamGroup::gpu_stream);
    if (group == groups.end()) {
      group = groups.insert(group, {*gpu_stream});
    }
    group->moves.add(dst->layout, src->layout);
    if (src->gpu_stream && src->gpu_stream != gpu_stream &&
        std::ranges::count(group->source_streams, *src->gpu_stream) == 0) {
      group->source_streams.push_back(*src->gpu_stream);
    }
  }
  return groups;
}

std::vector<GpuStream> streams_of(const Pairs& pairs) {
  std::vector<GpuStream> streams;
  for (const auto& [dst, src] : pairs) {
    for (const View* view : {dst, src}) {
      if (view->gpu_stream && std::ranges::count(streams, *view->gpu_stream) == 0) {
        streams.push_back(*view->gpu_stream);
      }
    }
  }
  return streams;
}

/// Calls `move` on the group's GPU, after making its stream wait for the pending work on its sources.
void run(const StreamGroup& group, const std::function<void(const Moves&, Stream)>& move) {
  for (const GpuStream& source_stream : group.source_streams) {
    gpu::order(group.gpu_stream, source_stream);
  }
  gpu::use(group.gpu_stream.device, [&] { move(group.moves, group.gpu_stream.stream); });
}

void move_now(const Moves& moves, Stream stream) {
  if (moves.contiguous.size() == 1) {
    plan_and_copy(moves.contiguous[0].dst, moves.contiguous[0].src, moves.contiguous[0].bytes, stream);
  } else {
    plan_and_copy_batch(moves.contiguous, stream);
  }
  for (const StridedCopy& array : moves.strided) {
    plan_and_copy_strided(array.dst, array.src, array.element_bytes, array.dimensions, stream);
  }
}

void queue(const Moves& moves, Stream stream, std::vector<Transfer>& transfers) {
  transfers.push_back(plan_and_copy_batch_async(moves.contiguous, stream));
  for (const StridedCopy& array : moves.strided) {
    transfers.push_back(
        plan_and_copy_strided_async(array.dst, array.src, array.element_bytes, array.dimensions, stream));
  }
}

std::exception_ptr first_error_of(std::span<const Transfer> transfers) {
  const WithoutGil unlocked;
  std::exception_ptr first;
  for (const Transfer& transfer : transfers) {
    try {
      transfer.wait();
    } catch (const std::exception&) {
      first = first ? first : std::current_exception();
    }
  }
  return first;
}

}  // namespace

void copy_now(const Pairs& pairs) {
  const std::vector<StreamGroup> groups = group_by_stream(pairs);
  const WithoutGil unlocked;
  refuse_if_captured(pairs);
  for (const StreamGroup& group : groups) {
    run(group, [&](const Moves& moves, Stream stream) {
      move_now(moves, stream);
      // CUDA's own call may return before the copy has ended.
      gpu::synchronize(group.gpu_stream);
    });
  }
}

bool is_captured(const Pairs& pairs) { return std::ranges::any_of(streams_of(pairs), gpu::is_capturing); }

void refuse_if_captured(const Pairs& pairs) {
  std::ranges::for_each(streams_of(pairs), gpu::refuse_if_capturing);
}

void await_turn(const Pairs& pairs) {
  refuse_if_captured(pairs);
  std::ranges::for_each(streams_of(pairs), gpu::await_turn);
}

std::shared_ptr<QueuedCopy> QueuedCopy::start(const Pairs& pairs) {
  auto queued = std::make_shared<QueuedCopy>();
  for (const auto& [dst, src] : pairs) {
    queued->owners_.insert(queued->owners_.end(), {dst->owner, src->owner});
  }
  const std::vector<StreamGroup> groups = group_by_stream(pairs);
  const WithoutGil unlocked;
  if (std::ranges::any_of(groups, [](const StreamGroup& group) { return !group.source_streams.empty(); })) {
    refuse_if_captured(pairs);
  }
  for (const StreamGroup& group : groups) {
    queued->streams_.push_back(group.gpu_stream);
    run(group, [&](const Moves& moves, Stream stream) { queue(moves, stream, queued->transfers_); });
    for (const GpuStream& source_stream : group.source_streams) {
      gpu::order(source_stream, group.gpu_stream);
    }
  }
  return queued;
}

QueuedCopy::~QueuedCopy() {
  if (!owners_.empty()) {
    first_error_of(transfers());
  }
}

std::span<const Transfer> QueuedCopy::transfers() const {
  return std::span(transfers_).first(getpid() == process_ ? transfers_.size() : 0);
}

// Freeing an array can run any Python code, so `owners_` is emptied before the arrays are released.
void QueuedCopy::release_arrays() { std::exchange(owners_, {}); }

bool QueuedCopy::done() {
  const bool ended = [this] {
    const WithoutGil unlocked;
    return std::ranges::all_of(transfers(), &Transfer::done);
  }();
  if (ended) {
    release_arrays();
  }
  return ended;
}

void QueuedCopy::wait() {
  const std::exception_ptr error = first_error_of(transfers());
  release_arrays();
  if (error) {
    std::rethrow_exception(error);
  }
}

std::vector<std::size_t> overlapped_sources(const Pairs& pairs) {
  std::vector<Extent> destinations;
  std::vector<Extent> sources;
  for (const auto& [dst, src] : pairs) {
    destinations.push_back(dst->layout.extent());
    sources.push_back(src->layout.extent());
  }
  return overlapped(std::move(destinations), sources);
}

}  // namespace xferplan::python
