// What the polled route and the application's kernels cost each other.

#include <fmt/format.h>

#include <thread>
#include <xferplan/xferplan.hpp>

#include "benchmarks/buffers.hpp"
#include "benchmarks/busy_kernel.hpp"
#include "engine/device/driver_scopes.hpp"
#include "planner/routes/polled.hpp"

namespace xferplan::bench {
namespace {

using detail::kMiB;

/// A given plan is launched every time. The planner's own would pause after a revoked launch.
Options polled(Direction direction, std::size_t bytes) {
  const Plan usual = Context::shared().planner().plan({bytes, direction});
  return {.plan = detail::polled_plan({bytes, direction}, bytes, usual.threads, usual.store)};
}

Method copier_with(std::string name, Direction direction, std::size_t bytes, const Options& options) {
  return copier(std::move(name), direction, Memory::pageable, bytes,
                [=](std::byte* dst, const std::byte* src) { plan_and_copy(dst, src, bytes, {}, options); });
}

/// The worst case: the polling kernel is launched and revoked, and a copy engine then makes the copy.
void copy_beside_full_gpu(benchmark::State& state, Direction direction) {
  const detail::OwnedStream stream(detail::system_driver());
  const auto beside_kernel = [&](const Method& method) {
    return Method{method.name, [&stream, method] {
                    // The first copy wakes the workers, and the second is timed.
                    method.run();
                    check(queue_filling_kernel(2e-3, stream.handle()));
                    for (const auto start = detail::Clock::now(); detail::seconds_since(start) < 50e-6;) {
                    }
                    const double seconds = method.run();
                    check(cudaStreamSynchronize(stream.handle()));
                    return seconds;
                  }};
  };
  const std::vector<double> seconds = compare(
      state, {beside_kernel(copier_with("xferplan", direction, kMiB, polled(direction, kMiB))),
              beside_kernel(copier_with("copy_engine", direction, kMiB, {.copy_engines_only = true}))});
  state.counters["added_us"] = 1e6 * (seconds[0] - seconds[1]);
}

/// From the launch of an empty kernel to its end, while another thread copies without pause.
void kernel_beside_copies(benchmark::State& state, Direction direction) {
  const detail::OwnedStream stream(detail::system_driver());
  const auto time_kernels = [&] {
    std::vector<double> seconds(1000);
    std::ranges::generate(seconds, [&] {
      return time_through_sync([&] { check(queue_busy_kernel(0, stream.handle())); }, stream.handle());
    });
    return detail::median(seconds);
  };
  const Method copy = copier_with("", direction, 16 * kMiB, polled(direction, 16 * kMiB));
  const auto beside_copies = [&] {
    const std::jthread copying([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        copy.run();
      }
    });
    return time_kernels();
  };
  const std::vector<double> seconds = compare(state, {{"xferplan", beside_copies}, {"alone", time_kernels}});
  state.counters["added_us"] = 1e6 * (seconds[0] - seconds[1]);
}

const bool kRegistered = [] {
  for (const Direction direction : {Direction::up, Direction::down}) {
    add_case(fmt::format("beside_full_gpu/{}/1MiB", to_string(direction)),
             [=](benchmark::State& state) { copy_beside_full_gpu(state, direction); });
    add_case(fmt::format("kernel_beside_copies/{}/16MiB", to_string(direction)),
             [=](benchmark::State& state) { kernel_beside_copies(state, direction); });
  }
  return true;
}();

}  // namespace
}  // namespace xferplan::bench
