#include "calibrate/rig.hpp"

#include <algorithm>
#include <xferplan/error.hpp>
#include <xferplan/stream.hpp>

#include "calibrate/sampler.hpp"
#include "engine/staging/blocking_run.hpp"
#include "planner/staging_model.hpp"

namespace xferplan::detail {

Effort Effort::of(bool quick) {
  // The rest of the promised time is for starting CUDA and for giving the buffers back.
  return quick ? Effort{true, 3.5, ColdPool::kColdBytes / 2} : Effort{false, 28, ColdPool::kColdBytes};
}

Rig::Rig(Driver& driver, const Site& site, const Effort& effort)
    : driver_(driver),
      effort_(effort),
      placement_(site.placement({})),
      scope_(driver, site.device),
      device_(driver, 2 * largest_bytes()),
      device_rotation_(2 * largest_bytes()),
      streams_{OwnedStream(driver), OwnedStream(driver)},
      stager_(driver, placement_) {
  pools_[index_of(Memory::pageable)].emplace(driver, Memory::pageable, effort.pool_bytes);
  pools_[index_of(Memory::pinned)].emplace(driver, Memory::pinned, largest_bytes());
  pools_[index_of(Memory::untouched)].emplace(driver, Memory::untouched, largest_bytes());
  try {
    pools_[index_of(Memory::file_mapped)].emplace(driver, Memory::file_mapped, largest_bytes());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the profile then lacks those curves.
  }
  stager_.prepare();
}

Rig::~Rig() {
  for (const OwnedStream& stream : streams_) {
    drain(driver_, stream.handle());
  }
  stager_.release();
}

std::vector<std::size_t> Rig::ladder(std::size_t first, std::size_t last) const {
  std::vector<std::size_t> sizes{std::min(first, largest_bytes())};
  for (const std::size_t step = is_quick() ? 4 : 2; sizes.back() * step <= std::min(last, largest_bytes());) {
    sizes.push_back(sizes.back() * step);
  }
  return sizes;
}

std::byte* Rig::host(Memory memory, std::size_t bytes) {
  std::optional<ColdPool>& pool = pools_[index_of(memory)];
  if (!pool) {
    throw Error(ErrorCode::io, "cannot write a temporary file to map; make room in /tmp");
  }
  return pool->take(bytes);
}

ContiguousCargo Rig::cargo(Direction direction, Memory memory, std::size_t bytes) {
  std::byte* const far = device(bytes);
  std::byte* const near = direction == Direction::device ? device(bytes) : host(memory, bytes);
  const bool up = direction == Direction::up;
  return {driver_,
          {.direction = direction, .memory = memory, .dst = {}, .src = {}},
          up ? far : near,
          up ? near : far,
          bytes};
}

std::unique_ptr<Stager::Seat> Rig::seat(Plan plan) {
  const Plan wanted = plan;
  std::unique_ptr<Stager::Seat> seat = stager_.reserve(plan);
  if (seat == nullptr || plan.chunk_bytes != wanted.chunk_bytes || plan.threads != wanted.threads) {
    throw Error(ErrorCode::out_of_memory,
                "cannot pin the ring or start the workers; raise the process's limits");
  }
  return seat;
}

void Rig::warm_up(const Plan& plan) {
  if (plan.threads > 1 && (plan.threads > warm_threads_ || Clock::now() - warm_at_ > kLinger / 2)) {
    // Long enough for every worker to wake and take a piece.
    const std::size_t bytes = std::min(plan.threads * kMiB, largest_bytes());
    const Plan small = staged_plan(
        {.direction = plan.direction, .store = plan.store, .threads = plan.threads}, bytes, kMiB, 1);
    static_cast<void>(time_staged(small, cargo(small.direction, small.memory, bytes), true));
  }
}

double Rig::time_staged(const Plan& plan, const Cargo& cargo, bool with_link) {
  const double seconds = time_of([&] {
    driver_.synchronize(Stream().handle());
    const Sides sides = cargo.sides(plan, {});
    stage(driver_, *seat(plan), plan, *sides.host, with_link ? sides.device.get() : nullptr,
          pages_to_populate(cargo, plan));
    driver_.synchronize(Stream().handle());
  });
  warm_threads_ = plan.threads;
  warm_at_ = Clock::now();
  return seconds;
}

double Rig::time_directly(const Cargo& cargo) {
  return time_of([&] {
    cargo.copy_directly(Stream().handle());
    driver_.synchronize(Stream().handle());
  });
}

double Rig::time_kernel(const Cargo& cargo) {
  driver_.load_kernels();
  const Ring::Lease table = stager_.take_block(cargo.table_bytes());
  if (table.slots().empty() && cargo.table_bytes() > 0) {
    throw Error(ErrorCode::out_of_memory, "cannot pin the ring; raise the process's limits");
  }
  return time_of([&] {
    queue_to_the_end(driver_, stream(), [&] { cargo.queue_kernel({.table = table.first()}, stream()); });
  });
}

Plan staged_plan(const CurveKey& key, std::size_t bytes, std::size_t chunk_limit, unsigned streams) {
  const Chunking chunking = cut(bytes, chunk_limit, streams, kFullShareBytes);
  return {.bytes = bytes,
          .direction = key.direction,
          .memory = key.memory,
          .route = Route::staged,
          .chunk_bytes = chunking.chunk_bytes,
          .slots = chunking.slots,
          .streams = chunking.streams,
          .threads = key.threads,
          .store = key.store};
}

}  // namespace xferplan::detail
