#pragma once

#include <benchmark/benchmark.h>

#include <chrono>
#include <functional>
#include <string>
#include <vector>

namespace xferplan::bench {

/// One way to do a case's work. `run` does any untimed set-up, then the work, and returns the work's seconds.
struct Method {
  std::string name;
  std::function<double()> run;
};

struct Sampling {
  std::size_t min_rounds = 5;
  /// Further rounds follow until this much time has passed.
  double seconds = 0.1;
  /// The sleep before every run. If it is zero, a method runs several times back to back in each round.
  std::chrono::milliseconds pause{0};
};

/// Runs the methods in alternating rounds, and returns each one's timings.
[[nodiscard]] std::vector<std::vector<double>> run_rounds(const std::vector<Method>& methods,
                                                          const Sampling& sampling);

/// Calls run_rounds() and returns each method's median. The first method's is reported as the benchmark's
/// time. The counter "vs_<name>" is how many times faster the first method is than the method of that name.
std::vector<double> compare(benchmark::State& state, const std::vector<Method>& methods,
                            const Sampling& sampling = {});

/// Registers a case that calls compare() once. It is skipped without a GPU, or if it throws.
void add_case(const std::string& name, std::function<void(benchmark::State&)> body);

}  // namespace xferplan::bench
