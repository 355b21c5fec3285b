#include <algorithm>
#include <xferplan/xferplan.hpp>

#include "benchmarks/buffers.hpp"

namespace xferplan::bench {
namespace {

/// Needs no GPU; run it from the root of the source tree. The sizes vary, so that no branch is always
/// predicted.
void choosing_a_plan(benchmark::State& state) {
  const Planner planner(Profile::load("profiles/h100.toml"));
  const auto smallest = static_cast<std::size_t>(state.range(0));
  Request request{.memory = static_cast<Memory>(state.range(1))};
  for (std::size_t step = 0; state.KeepRunning(); ++step) {
    request.bytes = smallest + step * 7919 % (3 * smallest);
    request.direction = step % 2 == 0 ? Direction::up : Direction::down;
    benchmark::DoNotOptimize(planner.plan(request));
  }
  state.SetLabel(std::string(to_string(request.memory)));
}
BENCHMARK(choosing_a_plan)->ArgsProduct({{64, 1 << 20, 1 << 30}, {0, 1, 2}})->MinTime(0.02);

/// Cycles through as many pageable rectangles as the argument says. 4 fit in the planner's cache, and 1000 do
/// not.
void choosing_a_shapes_plan(benchmark::State& state) {
  const Planner planner(Profile::load("profiles/h100.toml"));
  const auto shapes = static_cast<std::size_t>(state.range(0));
  for (std::size_t step = 0; state.KeepRunning(); ++step) {
    const std::size_t width = 64 + 4 * (step % shapes);
    benchmark::DoNotOptimize(planner.plan({.bytes = 1000 * width, .shape = {width, width, 2 * width}}));
  }
}
BENCHMARK(choosing_a_shapes_plan)->Arg(4)->Arg(1000)->MinTime(0.02);

/// The most that any one call on a new context takes beyond the same call on a prepared one. The first call's
/// time includes making the context, as the first copy of a process does.
void add_set_up(std::size_t bytes) {
  add_case("set_up/" + size_name(bytes), [bytes](benchmark::State& state) {
    constexpr int kCalls = 12;
    std::optional<Context> context;
    const Method call =
        copier("", Direction::up, Memory::pageable, bytes, [&](std::byte* dst, const std::byte* src) {
          plan_and_copy(dst, src, bytes, {}, {.context = context ? &*context : &context.emplace()});
        });
    state.counters["context_ms"] = 1e3 * detail::time_of([] { const Context unused; });
    const auto worst_addition = [&] {
      context.reset();
      std::vector<double> seconds(kCalls);
      std::generate(seconds.begin(), seconds.end(), call.run);
      state.counters["pinned_MiB"] = static_cast<double>(context->pinned_bytes()) / detail::kMiB;
      // The ring is fully allocated long before the second half of the calls, so those are the baseline.
      const auto half = seconds.begin() + kCalls / 2;
      return *std::max_element(seconds.begin(), half) - detail::median({half, seconds.end()});
    };
    compare(state, {{"xferplan", worst_addition}});
  });
}

const bool kRegistered = [] {
  for (const std::size_t bytes : {4 * detail::kKiB, 4 * detail::kMiB, 64 * detail::kMiB, detail::kGiB}) {
    add_set_up(bytes);
  }
  return true;
}();

}  // namespace
}  // namespace xferplan::bench
