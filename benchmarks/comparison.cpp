#include "benchmarks/comparison.hpp"

#include <algorithm>
#include <thread>
#include <xferplan/context.hpp>

#include "calibrate/fixture/timing.hpp"

namespace xferplan::bench {
namespace {

constexpr std::size_t kMaxRunsPerTurn = 8;
constexpr double kTurnSeconds = 8e-3;

void take_turn(const Method& method, const Sampling& sampling, std::vector<double>& timings) {
  const auto start = detail::Clock::now();
  std::size_t runs = 0;
  do {
    std::this_thread::sleep_for(sampling.pause);
    timings.push_back(method.run());
  } while (sampling.pause.count() == 0 && ++runs < kMaxRunsPerTurn &&
           detail::seconds_since(start) < kTurnSeconds);
}

}  // namespace

std::vector<std::vector<double>> run_rounds(const std::vector<Method>& methods, const Sampling& sampling) {
  std::vector<std::vector<double>> timings(methods.size());
  const auto start = detail::Clock::now();
  for (std::size_t round = 0; round < sampling.min_rounds || detail::seconds_since(start) < sampling.seconds;
       ++round) {
    for (std::size_t turn = 0; turn < methods.size(); ++turn) {
      const std::size_t index = (round + turn) % methods.size();
      take_turn(methods[index], sampling, timings[index]);
    }
  }
  return timings;
}

std::vector<double> compare(benchmark::State& state, const std::vector<Method>& methods,
                            const Sampling& sampling) {
  std::vector<double> medians(methods.size());
  while (state.KeepRunning()) {
    std::ranges::transform(run_rounds(methods, sampling), medians.begin(), detail::median);
    state.SetIterationTime(medians.front());
  }
  for (std::size_t index = 1; index < methods.size(); ++index) {
    state.counters["vs_" + methods[index].name] = medians[index] / medians.front();
  }
  return medians;
}

void add_case(const std::string& name, std::function<void(benchmark::State&)> body) {
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library keeps what is registered.
  benchmark::RegisterBenchmark(name.c_str(),
                               [body = std::move(body)](benchmark::State& state) {
                                 try {
                                   Context::shared().prepare();
                                   body(state);
                                 } catch (const std::exception& error) {
                                   state.SkipWithError(error.what());
                                 }
                               })
      ->Iterations(1)
      ->UseManualTime()
      ->Unit(benchmark::kMicrosecond);
}

}  // namespace xferplan::bench
