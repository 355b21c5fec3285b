#include "engine/staging/populate.hpp"

#include <algorithm>

#include "engine/host/pages.hpp"
#include "engine/staging/spin_wait.hpp"

namespace xferplan::detail {
namespace {

class Populator final : public HostSide {
 public:
  void move(std::size_t /*offset*/, std::size_t bytes, std::byte* memory) const override {
    populate_for_writing(memory, bytes);
  }
};

}  // namespace

void begin_populating(SliceQueue& slices, unsigned threads, std::span<const Block> starts,
                      std::size_t range_bytes, std::size_t bytes) {
  // Never destroyed, because workers may outlive static destructors. Not on the heap, because a worker may
  // get here first, and cannot report a failed allocation.
  alignas(Populator) static std::byte room[sizeof(Populator)];
  static const auto* const populator = new (room) Populator;
  // Threads that fault within one page table contend for its lock, so a slice is a whole table's range if it
  // can be.
  const std::size_t slice_bytes =
      std::min(round_up(divide_up(bytes, threads), kMinSlotBytes), kHugePageBytes);

  slices.begin({.side = populator,
                .slots = starts,
                .bytes = bytes,
                .chunk_bytes = range_bytes,
                .slice_bytes = slice_bytes});

  for (std::size_t range = 0; range < starts.size(); ++range) {
    slices.open(range);
  }
}

void populate_in_parallel(WorkerPool& workers, std::size_t channel, unsigned threads,
                          std::span<const Block> starts, std::size_t range_bytes, std::size_t bytes) {
  SliceQueue& slices = workers.queue(channel);
  const WorkerPool::ActiveChannel active(workers, channel, threads - 1);
  begin_populating(slices, threads, starts, range_bytes, bytes);
  workers.wake_for_work();
  for (std::size_t range = 0; range < starts.size(); ++range) {
    finish_slices(slices, [&] { return slices.is_done(range); });
  }
}

}  // namespace xferplan::detail
