#include "engine/staging/blocking_run.hpp"

#include <algorithm>

#include "engine/staging/chunk_scheduler.hpp"
#include "engine/staging/populate.hpp"
#include "engine/staging/spin_wait.hpp"

namespace xferplan::detail {

namespace {

/// Several pieces a thread keep the threads level. Larger ones keep the caller from submitting.
constexpr std::size_t kPiecesInChunk = 16;
constexpr std::size_t kLargestPieceBytes = 64 * kKiB;
/// Far shorter than any disk takes to fill the slots.
constexpr std::chrono::microseconds kDiskNap{100};

/// For a caller that has had nothing to do for a while.
void look_for_errors(Driver& driver, std::span<const StreamHandle> streams, bool then_nap) {
  for (StreamHandle stream : streams) {
    static_cast<void>(driver.is_idle(stream));
  }
  if (then_nap) {
    std::this_thread::sleep_for(kDiskNap);
  }
}

/// Throws the pieces' failure, once no thread or stream touches the caller's memory.
[[noreturn]] void give_up(Driver& driver, Conveyor& conveyor, PieceQueue& pieces,
                          std::span<const StreamHandle> streams) {
  finish_pieces(pieces, [&] { return conveyor.host_is_quiet(pieces); });
  for (StreamHandle stream : streams) {
    drain(driver, stream);
  }
  std::rethrow_exception(pieces.failure());
}

}  // namespace

HostWork host_work(const Plan& plan, const HostSide& side, std::span<const Block> slots) {
  // One fault maps 64 KiB of a file, and threads that share those pages queue for a lock.
  const std::size_t step = plan.memory == Memory::file_mapped ? kLargestPieceBytes : 4 * kKiB;
  const std::size_t usual_bytes =
      std::clamp(round_up(plan.chunk_bytes * side.effort() / kPiecesInChunk, step), kSmallestPieceBytes,
                 kLargestPieceBytes);
  return {.side = &side,
          .slots = slots,
          .bytes = side.stream_bytes(plan),
          .chunk_bytes = plan.chunk_bytes,
          .piece_bytes =
              side.piece_bytes() != 0 ? side.piece_bytes() : round_up(usual_bytes / side.effort(), kApart)};
}

void run_blocking(Driver& driver, const Stager::Seat& seat, const Plan& plan, const HostSide& host,
                  DeviceSide* device, StageClock* clock) {
  Lane& lane = seat.lane();
  std::unique_ptr<WorkerPool> own_workers;
  unsigned helpers = plan.threads - 1;
  if (host.may_block()) {
    own_workers = std::make_unique<WorkerPool>(plan.threads + 1, seat.workers().cpus());
    helpers = own_workers->start(plan.threads > 1 ? plan.threads : 0);
  }
  // A caller that waited for a disk would keep finished chunks from the link, and their slots from the disk.
  const bool only_submits = host.may_block() && helpers > 0;
  WorkerPool& workers = own_workers ? *own_workers : seat.workers();
  PieceQueue& pieces = workers.queue(seat.lane_index());
  const auto streams = seat.streams();
  const HostWork work = host_work(plan, host, seat.slots());
  Conveyor conveyor(work, plan.direction, lane.moved().first(plan.streams),
                    lane.draw_tickets(1 + work.chunks()), clock);

  const auto submit = [&](std::size_t chunk) {
    const std::size_t stream = chunk % streams.size();
    if (device == nullptr) {
      lane.moved()[stream].set(conveyor.ticket_of(chunk));
      return;
    }
    device->queue(chunk * work.chunk_bytes, work.bytes_in(chunk), work.slot_of(chunk), streams[stream]);
    if (conveyor.needs_signal(chunk)) {
      driver.queue_flags(conveyor.moved_signal(chunk), std::nullopt, streams[stream]);
    }
  };

  pieces.begin(work);
  const WorkerPool::Shift shift(workers, seat.lane_index(), helpers);
  try {
    for (Stall stall; !conveyor.is_finished() && !pieces.has_failed();) {
      const bool advanced = conveyor.advance(pieces);
      // A worker on its way to sleep misses a call. Only a caller that copies can do without it.
      if (advanced || (only_submits && pieces.has_piece())) {
        workers.rouse();
      }
      // A failure is looked for after the pieces were seen done, so that a chunk it spoiled is never sent.
      if (conveyor.released() < conveyor.releasable() && !pieces.has_failed()) {
        submit(conveyor.released());
        conveyor.release(conveyor.released() + 1);
        stall.end();
      } else if ((!only_submits && pieces.move_piece()) || advanced) {
        stall.end();
      } else if (stall.wait()) {
        look_for_errors(driver, streams, only_submits);
      }
    }
  } catch (...) {
    pieces.fail(std::current_exception());
  }
  if (pieces.has_failed()) {
    give_up(driver, conveyor, pieces, streams);
  }
}

void stage(Driver& driver, const Stager::Seat& seat, const Plan& plan, const HostSide& host,
           DeviceSide* device, std::span<std::byte> to_populate, StageClock* clock) {
  if (const std::size_t bytes = to_populate.size(); bytes > 0) {
    if (clock != nullptr) {
      clock->note(true, false);
    }
    const Block start{.host = to_populate.data()};
    populate_in_parallel(seat.workers(), seat.lane_index(), plan.threads, {&start, 1}, bytes, bytes);
  }
  run_blocking(driver, seat, plan, host, device, clock);
}

}  // namespace xferplan::detail
