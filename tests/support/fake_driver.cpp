#include "tests/support/fake_driver.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <pthread.h>

#include <memory>
#include <string_view>
#include <utility>
#include <xferplan/context.hpp>

#include "engine/adapt/recent_copies.hpp"

namespace xferplan::test {
namespace {

using detail::Space;
using detail::StreamHandle;

struct ThreadState {
  /// The stack of contexts, which static destructors can still use. That at `depth` is current.
  std::array<int, 8> devices{};
  std::size_t depth = 0;
  int relaxed = 0;
  int open_ranges = 0;
};

ThreadState& this_thread() {
  thread_local ThreadState state = [] {
    std::array<char, 16> name{};
    pthread_getname_np(pthread_self(), name.data(), name.size());
    EXPECT_NE(std::string_view(name.data()), "xferplan") << "a worker called the driver";
    return ThreadState{};
  }();
  return state;
}

FakeDriver& the_driver() {
  static auto* const driver = [] {
    auto* made = new FakeDriver;
    made->restart(Mode::deferred, 1);
    return made;
  }();
  return *driver;
}

}  // namespace

void FakeDriver::admit(Call call) {
  const NoFaults no_faults;
  this_thread();
  std::unique_lock lock(mutex_);
  if (const auto action = actions_.extract(call)) {
    lock.unlock();
    action.mapped()();
    lock.lock();
  }
  ++calls_[call];
  ticks_ += delays_[call].count();
  if (!failure_ || failure_->call.value_or(call) != call) {
    return;
  }
  if (failure_->after > 0) {
    --failure_->after;
    return;
  }
  if (failure_->once) {
    failure_.reset();
  }
  ++failed_calls_;
  throw refusal(call == Call::allocate || call == Call::pin ? Status::out_of_memory : Status::injected,
                "the test asked for this failure");
}

void FakeDriver::throw_if_crashed() {
  if (streams_.has_crashed()) {
    throw refusal(Status::illegal_address, "the GPU has crashed");
  }
}

void FakeDriver::forbid_beside_capture() {
  if (this_thread().relaxed == 0 && streams_.is_any_capturing()) {
    ADD_FAILURE() << "a call that is unsafe beside a capture has spoiled it";
    throw refusal(Status::capture_unsupported, "a stream is being captured");
  }
}

FakeStreams::Stream FakeDriver::stream_of(StreamHandle stream) { return streams_.find(stream, device_now()); }

FakeStreams::Stream FakeDriver::uncaptured(StreamHandle stream) {
  FakeStreams::Stream found = stream_of(stream);
  if (streams_.is_capturing(found)) {
    throw refusal(Status::capture_unsupported, "the stream is being captured");
  }
  return found;
}

int FakeDriver::current_device() {
  admit(Call::current_device);
  return device_now();
}

detail::GpuInfo FakeDriver::describe(int device) {
  admit(Call::describe);
  return gpu(device);
}

detail::Allocation FakeDriver::locate(const void* address) {
  admit(Call::locate);
  return memory_.locate(address);
}

bool FakeDriver::in_primary_context(const detail::Allocation& allocation) {
  admit(Call::in_primary_context);
  return allocation.context == nullptr || allocation.context == &gpu(allocation.device);
}

detail::Driver::Entered FakeDriver::enter(int device) {
  admit(Call::enter);
  const Entered entered{context_ids_.at(static_cast<std::size_t>(device)), device != device_now()};
  if (entered.switched) {
    ++this_thread().depth;
    set_device(device);
  }
  return entered;
}

void FakeDriver::leave() noexcept {
  ASSERT_GT(this_thread().depth, 0U) << "left a context that was not entered";
  --this_thread().depth;
}

int FakeDriver::relax_capture_mode() noexcept { return std::exchange(this_thread().relaxed, 1); }

void FakeDriver::restore_capture_mode(int mode) noexcept { this_thread().relaxed = mode; }

void* FakeDriver::allocate_in(Space space, std::size_t bytes, bool primary) {
  const void* context = primary ? static_cast<const void*>(&gpu(device_now())) : this;
  return memory_.allocate({.space = space, .device = device_now(), .context = context, .bytes = bytes});
}

void* FakeDriver::allocate(std::size_t bytes) {
  admit(Call::allocate);
  forbid_beside_capture();
  return allocate_in(Space::device, bytes);
}

void FakeDriver::free(void* device_memory) noexcept {
  streams_.synchronize_device(memory_.locate(device_memory).device);
  memory_.free(device_memory);
}

detail::DeviceAddress FakeDriver::pin(const void* memory, std::size_t bytes, bool read_only) {
  admit(Call::pin);
  forbid_beside_capture();
  return memory_.pin(memory, bytes, read_only, device_now());
}

// CUDA does not promise to wait for copies of the memory, so neither does this.
void FakeDriver::unpin(const void* memory) noexcept { memory_.unpin(memory); }

StreamHandle FakeDriver::create_stream() {
  admit(Call::create_stream);
  // CUDA does this for about one stream in forty.
  streams_.synchronize_device(device_now());
  return streams_.create(device_now(), false);
}

void FakeDriver::destroy_stream(StreamHandle stream) noexcept { streams_.destroy(stream); }

bool FakeDriver::is_capturing(StreamHandle stream) {
  admit(Call::is_capturing);
  return streams_.is_capturing(stream_of(stream));
}

bool FakeDriver::is_idle(StreamHandle stream) {
  admit(Call::is_idle);
  const bool idle = streams_.is_idle(uncaptured(stream));
  throw_if_crashed();
  return idle;
}

void FakeDriver::await_turn(StreamHandle stream) {
  static_cast<void>(streams_.mark(uncaptured(stream)));
  synchronize(stream);
}

void FakeDriver::admit_wait(Call call, const std::function<void()>& wait) {
  try {
    admit(call);
  } catch (const Error&) {
    if (std::unique_lock lock(mutex_); failure_) {
      lock.unlock();
      wait();
    }
    throw;
  }
  wait();
}

void FakeDriver::synchronize(StreamHandle stream) {
  admit_wait(Call::synchronize, [&] { streams_.synchronize(uncaptured(stream)); });
  throw_if_crashed();
}

void FakeDriver::begin_range(const char* name) noexcept {
  constexpr std::size_t kMostRanges = 256;
  const NoFaults no_faults;
  ++this_thread().open_ranges;
  const std::scoped_lock lock(mutex_);
  if (const auto delay = range_delays_.find(name); delay != range_delays_.end()) {
    ticks_ += delay->second.count();
  }
  if (ranges_.size() < kMostRanges) {
    ranges_.emplace_back(name);
  }
}

void FakeDriver::end_range() noexcept { --this_thread().open_ranges; }

int FakeDriver::device_now() { return this_thread().devices.at(this_thread().depth); }

void FakeDriver::set_device(int device) { this_thread().devices.at(this_thread().depth) = device; }

void FakeDriver::reset_device(int device) {
  streams_.reset(device);
  memory_.reset(device);
  context_ids_.at(static_cast<std::size_t>(device)) = ++last_context_id_;
}

void FakeDriver::restart(Mode mode, unsigned seed) {
  for (int device = 0; device < kDevices; ++device) {
    reset_device(device);
    gpu(device) = {
        .model = "Fake GPU", .pci_bus_id = fmt::format("0000:0{}:00.0", device + 1), .driver = "13.0"};
  }
  streams_.set_mode(mode, seed);
  memory_.forget_peak();
  missing_.reset();
  write_combined_ = false;
  capabilities_ = {.device_granule_shift = 12};
  visible_devices_ = kDevices;
  free_blocks_ = SIZE_MAX;
  patience_ = UINT32_MAX;
  has_launched_polling_ = false;
  transfer_ticks_ = 0;
  this_thread() = {};
  heal();
  const std::scoped_lock lock(mutex_);
  calls_.clear();
  delays_.clear();
  range_delays_.clear();
  actions_.clear();
  ranges_.clear();
}

void FakeDriver::hide_other_gpus() {
  static_cast<void>(Context::shared(0));
  visible_devices_ = 1;
}

void FakeDriver::throw_if_missing() const {
  if (missing_) {
    throw Error(*missing_, "cannot use the GPU: the fake one is missing; see the test");
  }
}

void FakeDriver::slow_down(Route route, detail::Clock::duration each) {
  const std::scoped_lock lock(mutex_);
  // Each of the library's own routes runs in a range of its name.
  (route == Route::direct ? delays_[Call::copy] : range_delays_[to_string(route)]) = each;
}

void FakeDriver::before_next(Call call, std::function<void()> action) {
  const std::scoped_lock lock(mutex_);
  actions_[call] = std::move(action);
}

detail::Clock::time_point FakeDriver::now() noexcept {
  if (has_launched_polling_) {
    run_polling_kernels();
  }
  return detail::Clock::time_point(detail::Clock::duration(ticks_));
}

void FakeDriver::slow_down(Call call, detail::Clock::duration each) {
  const std::scoped_lock lock(mutex_);
  delays_[call] = each;
}

void FakeDriver::fail(const Failure& failure) {
  const std::scoped_lock lock(mutex_);
  failure_ = failure;
}

std::size_t FakeDriver::heal() {
  const std::scoped_lock lock(mutex_);
  failure_.reset();
  return std::exchange(failed_calls_, 0);
}

std::size_t FakeDriver::calls(std::optional<Call> call) {
  const std::scoped_lock lock(mutex_);
  std::size_t total = 0;
  for (const auto& [kind, count] : calls_) {
    total += call.value_or(kind) == kind ? count : 0;
  }
  return total;
}

std::vector<std::string> FakeDriver::ranges() {
  const std::scoped_lock lock(mutex_);
  return ranges_;
}

bool FakeDriver::thread_is_restored() {
  const ThreadState& state = this_thread();
  return state.depth == 0 && state.relaxed == 0 && state.open_ranges == 0;
}

FakeGpus::FakeGpus(Mode mode, unsigned seed) : driver_(the_driver()) {
  driver_.restart(mode, seed);
  // Otherwise this test's first copies could continue a burst of the previous test.
  std::construct_at(&detail::recent_copies);
}

FakeGpus::~FakeGpus() {  // NOLINT(bugprone-exception-escape): only a malformed format would throw.
  EXPECT_TRUE(FakeDriver::thread_is_restored()) << "a context, a capture mode or a range was left open";
  driver_.restart(Mode::deferred, 1);
}

}  // namespace xferplan::test

xferplan::detail::Driver& xferplan::detail::system_driver() {
  test::the_driver().throw_if_missing();
  return test::the_driver();
}
