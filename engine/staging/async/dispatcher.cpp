#include "engine/staging/async/dispatcher.hpp"

#include <algorithm>

#include "engine/staging/blocking_run.hpp"

namespace xferplan::detail {
namespace {

/// What a stream may take of the unlent ring. Of 64 MiB, four streams then get 24, 16, 8 and 8,
/// and blocking copies the rest.
constexpr std::size_t kShareInFifths = 2;

}  // namespace

std::size_t Dispatcher::operations_in(std::uint64_t stream_id) {
  std::size_t operations = 0;
  for (Track& track : tracks_) {
    operations += track.operations_in(stream_id);
  }
  return operations;
}

Track* Dispatcher::board(std::uint64_t stream_id, Fallback& lack) {
  for (Track& track : tracks_) {
    if (track.board(stream_id)) {
      return &track;
    }
  }
  // Two threads that share a stream may get a track each. Neither's gates then depend on the other's.
  std::unique_ptr<Stager::Seat> seat = stager_.take_seat();
  if (seat == nullptr) {
    lack = Fallback::pinned_memory;
    return nullptr;
  }
  Track& track = tracks_[seat->lane_index()];
  track.open(stream_id, std::move(seat));
  return &track;
}

std::shared_ptr<const Ring::Lease> Dispatcher::slots_for(Plan& plan, Track& track) {
  std::shared_ptr<const Ring::Lease>& held = track.slots();
  const std::size_t slot_bytes = round_up(plan.chunk_bytes, kMinSlotBytes);
  const std::size_t offered = stager_.unlent_bytes() * kShareInFifths / 5;
  Plan wanted = plan;
  wanted.chunk_bytes =
      2 * slot_bytes > offered ? std::min(plan.chunk_bytes, kMaxChunkBytes) : plan.chunk_bytes;
  const std::size_t wanted_bytes = round_up(wanted.chunk_bytes, kMinSlotBytes);
  wanted.slots = std::min(
      plan.slots, static_cast<unsigned>(std::clamp<std::size_t>(offered / wanted_bytes, 2, kMaxSlots)));
  const auto capacity = [&](const Ring::Lease& lease) {
    return std::min(lease.slot_bytes(), slot_bytes) * std::min<std::size_t>(lease.slots().size(), plan.slots);
  };
  // More slots are worth holding beside the old ones, until those are done with, only if they are many more.
  if (held == nullptr || held->slot_bytes() < wanted_bytes || 2 * held->slots().size() <= wanted.slots) {
    if (Ring::Lease fresh = stager_.reserve_slots(wanted); !fresh.slots().empty()) {
      if (held == nullptr || capacity(fresh) > capacity(*held)) {
        held = std::make_shared<const Ring::Lease>(std::move(fresh));
      }
    }
  }
  if (held == nullptr) {
    plan.fallback = wanted.fallback;
  } else if (capacity(*held) < slot_bytes * plan.slots) {
    plan.chunk_bytes = std::min(plan.chunk_bytes, held->slot_bytes());
    plan.slots = std::min(plan.slots, static_cast<unsigned>(held->slots().size()));
    plan.fallback = Fallback::pinned_memory;
  }
  return held;
}

void Dispatcher::queue_gated(const Job& job, DeviceSide& device, const Lane& lane, StreamHandle stream) {
  const HostWork& work = job.work;
  const Flag& moved = lane.moved().front();
  // Up, a chunk waits until it is filled. Down, it waits until the one before it in its slot is drained.
  const std::size_t lag = job.direction == Direction::up ? 0 : work.slots.size();
  const auto ticket_after = [&](std::size_t chunks) { return job.first + static_cast<Ticket>(chunks); };
  for (std::size_t chunk = 0; chunk < work.chunks(); ++chunk) {
    driver_.queue_flags(
        moved.at(ticket_after(chunk)),
        chunk >= lag ? std::optional(lane.gate().at(ticket_after(chunk + 1 - lag))) : std::nullopt, stream);
    device.queue(chunk * work.chunk_bytes, work.bytes_in(chunk), work.slot_of(chunk), stream);
  }
  if (job.direction == Direction::down) {
    driver_.queue_flags(moved.at(ticket_after(work.chunks())), lane.gate().at(ticket_after(work.chunks())),
                        stream);
  }
}

void Dispatcher::call_off(Job& job, StreamHandle stream) noexcept {
  job.cancelled = true;
  drain(driver_, stream);
  job.await_end();
}

std::shared_ptr<Job> Dispatcher::queue(const Cargo& cargo, Plan& plan, Ring::Lease table, StreamHandle stream,
                                       bool timed) {
  // The caller does not copy, but may be spinning in CUDA, so it keeps a CPU unless there is only one.
  const unsigned wanted = std::min(plan.threads, std::max(stager_.budget().threads - 1, 1U));
  const unsigned helpers = pulse_->has_stopped() ? 0 : stager_.workers().start(wanted);
  if (helpers == 0) {
    plan.fallback = Fallback::threads;
    return nullptr;
  }
  const std::uint64_t stream_id = driver_.stream_id(stream);
  Track* const track = board(stream_id, plan.fallback);
  if (track == nullptr) {
    return nullptr;
  }
  const Finally alight([&] { track->alight(); });
  plan.threads = helpers;

  const Gear gear{.table = table.first()};
  const bool staged = plan.route != Route::kernel;
  // Held here too, for a job that is called off while the stream still has its operations.
  const auto luggage =
      std::make_shared<const Luggage>(Luggage{staged ? slots_for(plan, *track) : nullptr, std::move(table)});
  if (staged && luggage->slots == nullptr) {
    return nullptr;
  }
  if (!stager_.can_write_flags(stream)) {
    plan.fallback = Fallback::device_memory;
    return nullptr;
  }

  auto job = std::make_shared<Job>();
  job->luggage = luggage;
  job->pulse = pulse_;
  Sides sides;
  if (staged) {
    sides = cargo.sides(plan, gear);
    job->host = std::move(sides.host);
    job->work = host_work(plan, *job->host, luggage->slots->slots().first(plan.slots));
    job->direction = plan.direction;
    job->helpers = helpers;
    job->to_populate = pages_to_populate(cargo, plan);
    job->clock = timed ? std::optional(StageClock{}) : std::nullopt;
  }
  const std::size_t chunks = staged ? job->work.chunks() : 0;
  const std::size_t last_step = chunks + (staged && plan.direction == Direction::down ? 1 : 0);
  Lane& lane = track->lane();
  job->first = lane.draw_tickets(last_step + 1);
  job->last = job->first + static_cast<Ticket>(last_step);
  job->operations = 2 * chunks + 3;

  // The workers have the job first, since queuing may block until they have opened earlier gates.
  track->add(job);
  plan.may_block = plan.may_block || operations_in(stream_id) > kQueueOperations;
  try {
    staged ? queue_gated(*job, *sides.device, lane, stream) : cargo.queue_kernel(gear, stream);
    driver_.queue_flags(lane.moved().front().at(job->last), std::nullopt, stream);
  } catch (...) {
    call_off(*job, stream);
    throw;
  }
  return job;
}

void Dispatcher::finish() noexcept {
  pulse_->wait_until([&] { return std::ranges::none_of(tracks_, &Track::is_open); });
}

}  // namespace xferplan::detail
