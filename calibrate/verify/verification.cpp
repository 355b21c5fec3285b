#include "calibrate/verify/verification.hpp"

#include <algorithm>
#include <exception>

#include "calibrate/fit/sampler.hpp"
#include "calibrate/verify/stopwatch.hpp"
#include "calibrate/verify/sweep.hpp"
#include "engine/exec/engine.hpp"

namespace xferplan::detail {
namespace {

/// One turn cannot tell the sweep's best few apart.
constexpr std::size_t kFinalists = 4;
constexpr int kSemifinalRounds = 3;
constexpr int kFinalRounds = 9;

struct OutOfTime : std::exception {};

/// The median lap's plan, since the planner's choice can differ with the workers' state.
Lap median_lap(std::vector<Lap> laps) {
  const auto middle = laps.begin() + std::ssize(laps) / 2;
  std::ranges::nth_element(laps, middle, {}, &Lap::seconds);
  return *middle;
}

/// Tries one copy.
class Judge {
 public:
  Judge(Stopwatch& stopwatch, const CopyCase& copy, std::function<void()> between)
      : stopwatch_(stopwatch), verify_case_(copy), between_(std::move(between)) {}

  [[nodiscard]] CaseResult result(const Budget& budget) {
    const Plan chosen = race({std::nullopt}, 1).front().plan;
    std::vector<Plan> ranking = sweep(verify_case_.request(), chosen, budget,
                                      [&](const Plan& plan) { return race({plan}, 1).front().seconds; });
    ranking.resize(std::min(ranking.size(), kFinalists));
    const std::vector<Lap> finalists = race({ranking.begin(), ranking.end()}, kSemifinalRounds);
    const auto winner = std::ranges::min_element(finalists, {}, &Lap::seconds) - finalists.begin();

    // All new timings, so that the luck which picked the winner does not count.
    const std::vector<Lap> laps =
        race({std::nullopt, ranking[static_cast<std::size_t>(winner)], std::nullopt}, kFinalRounds);
    const Lap& ours = laps[0];
    const double seconds = (ours.seconds + laps[2].seconds) / 2;
    const bool beaten = laps[1].seconds < seconds && !run_alike(laps[1].plan, ours.plan);
    return {.copy = verify_case_,
            .chosen = ours.plan,
            .seconds = seconds,
            .best = beaten ? laps[1].plan : ours.plan,
            .best_seconds = beaten ? laps[1].seconds : seconds,
            .noise = std::abs(ours.seconds - laps[2].seconds) / seconds};
  }

 private:
  /// Each plan's median lap, from alternating turns. No plan stands for the planner's choice.
  [[nodiscard]] std::vector<Lap> race(const std::vector<std::optional<Plan>>& plans, int rounds) {
    std::vector<std::vector<Lap>> laps(plans.size());
    for (int round = 0; round < rounds; ++round) {
      for (std::size_t index = 0; index < plans.size(); ++index) {
        between_();
        std::ranges::copy(stopwatch_.take_turn(verify_case_, plans[index]), std::back_inserter(laps[index]));
      }
    }
    std::vector<Lap> medians(plans.size());
    std::ranges::transform(laps, medians.begin(), median_lap);
    return medians;
  }

  Stopwatch& stopwatch_;
  CopyCase verify_case_;
  std::function<void()> between_;
};

}  // namespace

Scores Scores::of(std::span<const CaseResult> results) {
  const auto count = static_cast<double>(results.size());
  Scores scores;
  std::vector<double> errors;
  for (const CaseResult& result : results) {
    errors.push_back(result.error());
    scores.mean_regret += result.regret() / count;
    scores.max_regret = std::max(scores.max_regret, result.regret());
    scores.noise_floor += result.noise / count;
  }
  std::ranges::sort(errors);
  scores.median_error = median(errors);
  scores.p95_error = errors[divide_up(95 * errors.size(), 100) - 1];
  return scores;
}

std::vector<CaseResult> verify(Context& context, const VerifyOptions& options) {
  const Clock::time_point start = Clock::now();
  // Backing off would hide the very mistakes that are looked for.
  context.engine().keep_to_profile();
  Stopwatch stopwatch(context, options.pool_bytes);
  CaseGenerator source(options.seed, stopwatch.largest_extent());
  std::vector<CaseResult> results;
  try {
    while (results.size() < options.max_cases) {
      const CopyCase copy = source.next();
      const auto between = [&] {
        if (Clock::now() > options.deadline) {
          throw OutOfTime();
        }
        const double by_time =
            seconds_since(start) / std::chrono::duration<double>(options.deadline - start).count();
        const double by_count =
            static_cast<double>(results.size()) / static_cast<double>(options.max_cases);
        options.progress(std::max(by_time, by_count), copy);
      };
      results.push_back(
          Judge(stopwatch, copy, between).result(context.planner().model().costs().budget));
    }
  } catch (const OutOfTime&) {  // NOLINT(bugprone-empty-catch): the unfinished copy is left out.
  }
  return results;
}

}  // namespace xferplan::detail
