#include "calibrate/experiments/calibration_fixture.hpp"

#include <algorithm>
#include <xferplan/error.hpp>
#include <xferplan/stream.hpp>

#include "calibrate/fit/sampler.hpp"
#include "engine/exec/executor.hpp"
#include "engine/staging/blocking_run.hpp"
#include "planner/cost/staging_model.hpp"

namespace xferplan::detail {

namespace {

/// A borrowed profile may forbid pinning.
Profile as_own(const Profile& profile) {
  const auto data = std::make_shared<ProfileData>(profile.data());
  data->borrowed = false;
  return Profile(data);
}

[[noreturn]] void refuse_for_lack() {
  throw Error(ErrorCode::out_of_memory,
              "cannot pin the ring, start the workers or load the kernels; raise the process's limits");
}

}  // namespace

CalibrationSettings CalibrationSettings::of(bool quick) {
  // The rest of the promised time is for starting CUDA and for giving the buffers back.
  return quick ? CalibrationSettings{true, 3.5, ColdPool::kColdBytes / 2} : CalibrationSettings{false, 28, ColdPool::kColdBytes};
}

CalibrationFixture::CalibrationFixture(Driver& driver, const Topology& topology, const CalibrationSettings& settings)
    : driver_(driver),
      settings_(settings),
      // Given plans need no profile, and the environment is that of copies, not of the machine.
      engine_(driver, {.device = topology.device, .profile = as_own(Profile::embedded())}, {}),
      scope_(driver, topology.device),
      device_(driver, 2 * largest_bytes()),
      device_rotation_(2 * largest_bytes()),
      streams_{OwnedStream(driver), OwnedStream(driver)},
      resources_(engine_.resources(scope_)) {
  pools_[index_of(Memory::pageable)].emplace(driver, Memory::pageable, settings.pool_bytes);
  pools_[index_of(Memory::pinned)].emplace(driver, Memory::pinned, largest_bytes());
  pools_[index_of(Memory::untouched)].emplace(driver, Memory::untouched, largest_bytes());
  try {
    pools_[index_of(Memory::file_mapped)].emplace(driver, Memory::file_mapped, largest_bytes());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the profile then lacks those curves.
  }
  resources_->prepare();
  // Once another blocking stream has had work, as in most programs, the legacy stream must look at it in each
  // call.
  run_directly(descriptor(Direction::up, Memory::pinned, 1),
               Stream(nullptr, DefaultStream::per_thread).handle());
}

CalibrationFixture::~CalibrationFixture() {
  for (const OwnedStream& stream : streams_) {
    drain(driver_, stream.handle());
  }
}

std::vector<std::size_t> CalibrationFixture::sizes(std::size_t first, std::size_t last) const {
  std::vector<std::size_t> sizes{std::min(first, largest_bytes())};
  for (const std::size_t step = is_quick() ? 4 : 2; sizes.back() * step <= std::min(last, largest_bytes());) {
    sizes.push_back(sizes.back() * step);
  }
  return sizes;
}

std::byte* CalibrationFixture::host(Memory memory, std::size_t bytes) {
  std::optional<ColdPool>& pool = pools_[index_of(memory)];
  if (!pool) {
    throw Error(ErrorCode::io, "cannot write a temporary file to map; make room in /tmp");
  }
  return pool->take(bytes);
}

Endpoints CalibrationFixture::ends(Direction direction, Memory memory) const {
  const Allocation device{.space = Space::device, .device = engine_.device()};
  const Allocation host{.space = memory == Memory::pinned ? Space::pinned : Space::unregistered};
  return {direction, memory, direction == Direction::down ? host : device,
          direction == Direction::up ? host : device};
}

ContiguousDescriptor CalibrationFixture::descriptor(Direction direction, Memory memory, std::size_t bytes) {
  std::byte* const far = device(bytes);
  // A program's blocks start anywhere that malloc() can put them, which costs a small copy a page more.
  constexpr std::size_t kStep = 16 * 97;
  const std::size_t offset = std::min(++blocks_taken_ * kStep % kSmallestPageBytes, largest_bytes() - bytes);
  std::byte* const near =
      direction == Direction::device ? device(bytes) : host(memory, offset + bytes) + offset;
  const bool up = direction == Direction::up;
  return {driver_, ends(direction, memory), up ? far : near, up ? near : far, bytes};
}

std::unique_ptr<Stager::ChannelLease> CalibrationFixture::lease(const Plan& plan) {
  auto [lease, allowance] = resources_->stager().reserve_with_streams(plan);
  if (lease == nullptr || allowance.chunk_bytes != plan.chunk_bytes || allowance.threads != plan.threads ||
      allowance.streams != plan.streams) {
    refuse_for_lack();
  }
  return std::move(lease);
}

void CalibrationFixture::warm_up(const Plan& plan) {
  if (plan.threads > 1 && (plan.threads > warm_threads_ || Clock::now() - warm_at_ > kSpinBeforeSleep / 2)) {
    // Long enough for every worker to wake and take a piece.
    const std::size_t bytes = std::min(plan.threads * kMiB, largest_bytes());
    const Plan small = staged_plan(
        {.direction = plan.direction, .store = plan.store, .threads = plan.threads}, bytes, kMiB, 1);
    static_cast<void>(time_plan(small, descriptor(small.direction, small.memory, bytes)));
  }
}

double CalibrationFixture::time_plan(const Plan& plan, const CopyDescriptor& descriptor) {
  const Options options{.plan = plan};
  Plan ran;
  const double seconds = time_of([&] {
    ran = CopyExecutor(descriptor, {.stream = Stream().handle(), .options = &options, .engine = &engine_})
              .run();
    driver_.synchronize(Stream().handle());
  });
  if (ran.fallback != Fallback::none) {
    refuse_for_lack();
  }
  note_warm(plan);
  return seconds;
}

double CalibrationFixture::time_host_stage(const Plan& plan, const CopyDescriptor& descriptor) {
  const double seconds = time_of([&] {
    stage(driver_, *lease(plan), plan, *descriptor.sides(plan, {}).host, nullptr,
          pages_to_populate(descriptor, plan));
  });
  note_warm(plan);
  return seconds;
}

void CalibrationFixture::note_warm(const Plan& plan) {
  warm_threads_ = plan.threads;
  warm_at_ = Clock::now();
}

double CalibrationFixture::time_directly(const CopyDescriptor& descriptor) {
  return time_of([&] {
    if (!descriptor.copy_directly(Stream().handle())) {
      // As the engine does it, since CUDA's batch call refuses the legacy stream.
      driver_.await_turn(Stream().handle());
      queue_to_the_end(driver_, stream(), [&] { descriptor.queue_directly(stream()); });
    }
    driver_.synchronize(Stream().handle());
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
