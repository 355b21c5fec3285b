#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <thread>
#include <xferplan/xferplan.hpp>

#include "benchmarks/buffers.hpp"
#include "benchmarks/busy_kernel.hpp"

namespace xferplan::bench {
namespace {

using detail::kGiB;
using detail::kKiB;
using detail::kMiB;

std::string name_of(std::string_view group, Direction direction, std::size_t bytes) {
  return fmt::format("{}/{}/{}", group, to_string(direction), size_name(bytes));
}

/// Between cold pageable memory and the device.
Copy cold_copy(Direction direction, std::size_t bytes) {
  std::byte* const device = device_memory(bytes);
  std::byte* const host = cold_host(Memory::pageable, bytes);
  return direction == Direction::up ? Copy{device, host, bytes} : Copy{host, device, bytes};
}

void add_rate(Direction direction, std::size_t bytes) {
  add_case(name_of("async", direction, bytes), [=](benchmark::State& state) {
    Transfer transfer;
    compare(state, {copier("xferplan", direction, Memory::pageable, bytes,
                           [&](std::byte* dst, const std::byte* src) {
                             transfer = plan_and_copy_async(dst, src, bytes);
                           }),
                    cuda_copier("pinned", direction, Memory::pinned, bytes)});
    state.SetLabel(to_string(transfer.plan()));
  });
}

/// The caller's time behind a 100 ms kernel, and the cores that the process keeps busy while it waits.
void add_call(Direction direction, std::size_t bytes) {
  add_case(name_of("async_call", direction, bytes), [=](benchmark::State& state) {
    const auto call = [&] {
      const Copy copy = cold_copy(direction, bytes);
      check(queue_busy_kernel(0.1, nullptr));
      Transfer transfer;
      const double seconds =
          detail::time_of([&] { transfer = plan_and_copy_async(copy.dst, copy.src, bytes); });
      const std::clock_t before = std::clock();
      const double waited =
          detail::time_of([] { std::this_thread::sleep_for(std::chrono::milliseconds(80)); });
      state.counters["waiting_cores"] = static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC / waited;
      state.SetLabel(to_string(transfer.wait()));
      return seconds;
    };
    compare(state, {{"xferplan", call}});
  });
}

/// The copy time that is reported behind a 1 s kernel, against that of the same copy alone.
void add_timing(Direction direction, std::size_t bytes, bool queued) {
  add_case(name_of(queued ? "async_timing" : "timing", direction, bytes), [=](benchmark::State& state) {
    const auto run = [=](const Copy& copy, const Options& options) {
      return queued ? plan_and_copy_async(copy.dst, copy.src, bytes, {}, options).wait()
                    : plan_and_copy(copy.dst, copy.src, bytes, {}, options);
    };
    const auto reported = [&] {
      const Copy copy = cold_copy(direction, bytes);
      check(queue_busy_kernel(1, nullptr));
      const Plan plan = run(copy, {.timed = true});
      state.SetLabel(to_string(plan));
      return plan.timing.value_or(Timing{}).copy_seconds;
    };
    const auto alone = [&] {
      const Copy copy = cold_copy(direction, bytes);
      return time_through_sync([&] { run(copy, {}); });
    };
    compare(state, {{"xferplan", reported}, {"alone", alone}}, {.min_rounds = 3});
  });
}

/// The 99th percentile of a 64 KiB copy while another thread moves gigabytes the same way.
void add_bystander(Direction direction, bool beside_cuda, bool by_kernel) {
  const std::string name = fmt::format("bystander/{}/beside_{}/{}", to_string(direction),
                                       beside_cuda ? "cuda" : "xferplan", by_kernel ? "kernel" : "planned");
  add_case(name, [=](benchmark::State& state) {
    constexpr std::size_t kBytes = 64 * kKiB;
    std::byte* const device = device_memory(kGiB + kBytes);
    std::byte* const large = cold_host(beside_cuda ? Memory::pinned : Memory::pageable, kGiB);
    std::vector<std::byte> small(kBytes, std::byte{1});
    const Pin pinned = by_kernel ? pin(small.data(), kBytes) : Pin();
    const auto copy = [&](std::byte* on_device, std::byte* on_host, std::size_t bytes,
                          const Options& options) {
      const bool up = direction == Direction::up;
      plan_and_copy(up ? on_device : on_host, up ? on_host : on_device, bytes, cudaStreamPerThread, options);
    };
    const std::jthread background([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        copy(device, large, kGiB, {});
      }
    });
    const Options options{.plan = by_kernel ? std::optional(Plan{.route = Route::kernel}) : std::nullopt};
    const auto percentile = [&] {
      std::vector<double> seconds;
      for (const auto start = detail::Clock::now(); detail::seconds_since(start) < 0.6;) {
        std::this_thread::sleep_for(std::chrono::microseconds(200));
        seconds.push_back(time_through_sync([&] { copy(device + kGiB, small.data(), kBytes, options); },
                                            cudaStreamPerThread));
      }
      std::sort(seconds.begin(), seconds.end());
      state.counters["median_us"] = seconds[seconds.size() / 2] * 1e6;
      state.counters["copies"] = static_cast<double>(seconds.size());
      return seconds[seconds.size() * 99 / 100];
    };
    compare(state, {{"xferplan", percentile}}, {.min_rounds = 1});
  });
}

const bool kRegistered = [] {
  for (const Direction direction : {Direction::up, Direction::down}) {
    for (const std::size_t bytes : {4 * kKiB, kMiB, 16 * kMiB, 256 * kMiB, kGiB}) {
      add_rate(direction, bytes);
    }
    add_call(direction, kMiB);
    add_call(direction, kGiB);
    add_bystander(direction, false, false);
    add_bystander(direction, true, false);
    add_bystander(direction, true, true);
  }
  add_timing(Direction::down, 256 * kMiB, false);
  add_timing(Direction::up, 256 * kMiB, true);
  return true;
}();

}  // namespace
}  // namespace xferplan::bench
