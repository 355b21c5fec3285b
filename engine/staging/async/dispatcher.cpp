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
  for (StreamQueue& queue : queues_) {
    operations += queue.operations_in(stream_id);
  }
  return operations;
}

StreamQueue* Dispatcher::claim(std::uint64_t stream_id, Fallback& lack) {
  for (StreamQueue& queue : queues_) {
    if (queue.claim(stream_id)) {
      return &queue;
    }
  }
  // Two threads that share a stream may get a queue each. Neither's gates then depend on the other's.
  std::unique_ptr<Stager::ChannelLease> lease = stager_.take_channel();
  if (lease == nullptr) {
    lack = Fallback::pinned_memory;
    return nullptr;
  }
  StreamQueue& queue = queues_[lease->channel_index()];
  queue.open(stream_id, std::move(lease));
  return &queue;
}

std::shared_ptr<const Ring::Lease> Dispatcher::slots_for(Plan& plan, StreamQueue& queue) {
  std::shared_ptr<const Ring::Lease>& held = queue.slots();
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

void Dispatcher::queue_gated(const Job& job, DeviceSide& device, const Channel& channel,
                             StreamHandle stream) {
  const HostWork& work = job.work;
  const Flag& moved = channel.moved().front();
  // Up, a chunk waits until it is filled. Down, it waits until the one before it in its slot is drained.
  const std::size_t lag = job.direction == Direction::up ? 0 : work.slots.size();
  const auto ticket_after = [&](std::size_t chunks) { return job.first + static_cast<Ticket>(chunks); };
  for (std::size_t chunk = 0; chunk < work.chunks(); ++chunk) {
    driver_.queue_flags(
        moved.at(ticket_after(chunk)),
        chunk >= lag ? std::optional(channel.gate().at(ticket_after(chunk + 1 - lag))) : std::nullopt,
        stream);
    device.queue(chunk * work.chunk_bytes, work.bytes_in(chunk), work.slot_of(chunk), stream);
  }
  if (job.direction == Direction::down) {
    driver_.queue_flags(moved.at(ticket_after(work.chunks())), channel.gate().at(ticket_after(work.chunks())),
                        stream);
  }
}

void Dispatcher::cancel(Job& job, StreamHandle stream) noexcept {
  job.cancelled = true;
  drain(driver_, stream);
  job.await_end();
}

std::shared_ptr<Job> Dispatcher::queue(const CopyDescriptor& descriptor, Plan& plan, Ring::Lease table,
                                       StreamHandle stream, bool timed) {
  // The caller does not copy, but may be spinning in CUDA, so it keeps a CPU unless there is only one.
  const unsigned wanted = std::min(plan.threads, std::max(stager_.budget().threads - 1, 1U));
  const unsigned helpers = health_->has_stopped() ? 0 : stager_.workers().start(wanted);
  if (helpers == 0) {
    plan.fallback = Fallback::threads;
    return nullptr;
  }
  const std::uint64_t stream_id = driver_.stream_id(stream);
  StreamQueue* const queue = claim(stream_id, plan.fallback);
  if (queue == nullptr) {
    return nullptr;
  }
  const Finally release_claim([&] { queue->release_claim(); });
  plan.threads = helpers;

  const AuxBuffers aux{.table = table.first()};
  const bool staged = plan.route != Route::kernel;
  // Held here too, for a job that is called off while the stream still has its operations.
  const auto buffers = std::make_shared<const JobBuffers>(
      JobBuffers{staged ? slots_for(plan, *queue) : nullptr, std::move(table)});
  if (staged && buffers->slots == nullptr) {
    return nullptr;
  }
  if (!stager_.can_write_flags(stream)) {
    plan.fallback = Fallback::device_memory;
    return nullptr;
  }

  auto job = std::make_shared<Job>();
  job->buffers = buffers;
  job->health = health_;
  Sides sides;
  if (staged) {
    sides = descriptor.sides(plan, aux);
    job->host = std::move(sides.host);
    job->work = host_work(plan, *job->host, buffers->slots->slots().first(plan.slots));
    job->direction = plan.direction;
    job->helpers = helpers;
    job->to_populate = pages_to_populate(descriptor, plan);
    job->clock = timed ? std::optional(StageClock{}) : std::nullopt;
  }
  const std::size_t chunks = staged ? job->work.chunks() : 0;
  const std::size_t last_step = chunks + (staged && plan.direction == Direction::down ? 1 : 0);
  Channel& channel = queue->channel();
  job->first = channel.draw_tickets(last_step + 1);
  job->last = job->first + static_cast<Ticket>(last_step);
  job->operations = 2 * chunks + 3;

  // The workers have the job first, since queuing may block until they have opened earlier gates.
  queue->add(job);
  plan.may_block = plan.may_block || operations_in(stream_id) > kQueueOperations;
  try {
    staged ? queue_gated(*job, *sides.device, channel, stream) : descriptor.queue_kernel(aux, stream);
    driver_.queue_flags(channel.moved().front().at(job->last), std::nullopt, stream);
  } catch (...) {
    cancel(*job, stream);
    throw;
  }
  return job;
}

void Dispatcher::finish() noexcept {
  health_->wait_until([&] { return std::ranges::none_of(queues_, &StreamQueue::is_open); });
}

}  // namespace xferplan::detail
