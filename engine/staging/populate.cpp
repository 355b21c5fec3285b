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

void begin_populating(PieceQueue& pieces, unsigned threads, std::span<const Block> starts,
                      std::size_t range_bytes, std::size_t bytes) {
  // Never destroyed, because workers may outlive static destructors. Not on the heap, because a worker may be
  // the first here, and has nobody to report a failure to.
  alignas(Populator) static std::byte room[sizeof(Populator)];
  static const auto* const populator = new (room) Populator;
  // Threads that fault within one page table queue for its lock, so each takes a table's worth if it can.
  const std::size_t piece_bytes =
      std::min(round_up(divide_up(bytes, threads), kMinSlotBytes), kHugePageBytes);

  pieces.begin({.side = populator,
                .slots = starts,
                .bytes = bytes,
                .chunk_bytes = range_bytes,
                .piece_bytes = piece_bytes});

  for (std::size_t range = 0; range < starts.size(); ++range) {
    pieces.open(range);
  }
}

void populate_in_parallel(WorkerPool& workers, std::size_t lane, unsigned threads,
                          std::span<const Block> starts, std::size_t range_bytes, std::size_t bytes) {
  PieceQueue& pieces = workers.queue(lane);
  const WorkerPool::Shift shift(workers, lane, threads - 1);
  begin_populating(pieces, threads, starts, range_bytes, bytes);
  workers.rouse();
  for (std::size_t range = 0; range < starts.size(); ++range) {
    finish_pieces(pieces, [&] { return pieces.is_done(range); });
  }
}

}  // namespace xferplan::detail
