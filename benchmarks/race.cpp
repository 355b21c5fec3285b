#include "benchmarks/race.hpp"

#include <algorithm>
#include <thread>
#include <xferplan/context.hpp>

#include "calibrate/sampler.hpp"

namespace xferplan::bench {
namespace {

constexpr std::size_t kMostRunsInTurn = 8;
constexpr double kTurnSeconds = 8e-3;

void take_turn(const Contender& contender, const RaceRules& rules, std::vector<double>& timings) {
  const auto start = detail::Clock::now();
  std::size_t runs = 0;
  do {
    std::this_thread::sleep_for(rules.pause);
    timings.push_back(contender.run());
  } while (rules.pause.count() == 0 && ++runs < kMostRunsInTurn &&
           detail::seconds_since(start) < kTurnSeconds);
}

}  // namespace

std::vector<std::vector<double>> run_rounds(const std::vector<Contender>& contenders,
                                            const RaceRules& rules) {
  std::vector<std::vector<double>> timings(contenders.size());
  const auto start = detail::Clock::now();
  for (std::size_t round = 0; round < rules.fewest_rounds || detail::seconds_since(start) < rules.seconds;
       ++round) {
    for (std::size_t turn = 0; turn < contenders.size(); ++turn) {
      const std::size_t index = (round + turn) % contenders.size();
      take_turn(contenders[index], rules, timings[index]);
    }
  }
  return timings;
}

std::vector<double> race(benchmark::State& state, const std::vector<Contender>& contenders,
                         const RaceRules& rules) {
  std::vector<double> medians(contenders.size());
  while (state.KeepRunning()) {
    std::ranges::transform(run_rounds(contenders, rules), medians.begin(), detail::median);
    state.SetIterationTime(medians.front());
  }
  for (std::size_t index = 1; index < contenders.size(); ++index) {
    state.counters["vs_" + contenders[index].name] = medians[index] / medians.front();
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
