#pragma once

#include <benchmark/benchmark.h>

#include <chrono>
#include <functional>
#include <string>
#include <vector>

namespace xferplan::bench {

/// One way to do a case's job. It prepares, then returns the seconds that the job took.
struct Contender {
  std::string name;
  std::function<double()> run;
};

struct RaceRules {
  std::size_t fewest_rounds = 5;
  /// Further rounds follow until this much time has passed.
  double seconds = 0.1;
  /// Comes before every run. Without one, a contender's turn is several runs, back to back.
  std::chrono::milliseconds pause{0};
};

/// Runs the contenders in alternating rounds, and returns each one's timings.
[[nodiscard]] std::vector<std::vector<double>> run_rounds(const std::vector<Contender>& contenders,
                                                          const RaceRules& rules);

/// run_rounds(), as a benchmark. The first one's median is the benchmark's time; each other's
/// median over it is the counter "vs_<name>", so that more is better. Returns the medians.
std::vector<double> race(benchmark::State& state, const std::vector<Contender>& contenders,
                         const RaceRules& rules = {});

/// Registers a case that calls race() once. It is skipped without a GPU, or if it throws.
void add_case(const std::string& name, std::function<void(benchmark::State&)> body);

}  // namespace xferplan::bench
