#include "calibrate/fit/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <xferplan/error.hpp>

#include "planner/cost/budget.hpp"

namespace xferplan::detail {
namespace {

/// Once a size takes this long, larger ones are not measured.
constexpr double kLongSeconds = 3e-3;
/// A curve needs this many sizes, however long they take, to tell latency from bandwidth.
constexpr std::size_t kFewestSizes = 3;
/// Short runs are the noisiest and the cheapest, so a pass repeats them for about this long.
constexpr double kRepeatSeconds = 150e-6;
constexpr std::size_t kMostRepeats = 5;
/// Fewer passes may all fall within one disturbance.
constexpr unsigned kFewestPasses = 5;
constexpr unsigned kTurnsInRound = 3;
/// Sampling stops at this noise, since medians drift by more than that between runs.
constexpr double kLowNoise = 0.012;
/// Assumed where there are too few timings to tell.
constexpr double kUnknownNoise = 0.05;

/// One experiment's timings so far.
class ExperimentTimings {
 public:
  explicit ExperimentTimings(const Experiment& experiment) : experiment_(&experiment) {}

  [[nodiscard]] bool is_required() const { return experiment_->required; }
  [[nodiscard]] bool has_run() const { return failed_ || passes_ > 0; }
  [[nodiscard]] bool is_settled() const {
    return failed_ || (passes_ >= kFewestPasses && noise() < kLowNoise);
  }
  [[nodiscard]] bool is_due(unsigned turn) const {
    return !is_settled() && turn % kTurnsInRound < experiment_->passes_in_round;
  }

  void run_pass() {
    try {
      static_cast<void>(experiment_->run(experiment_->sizes.front()));
      const std::size_t sizes = passes_ == 0 ? experiment_->sizes.size() : timings_.size();
      for (std::size_t index = 0; index < sizes; ++index) {
        if (sample(index) > kLongSeconds && passes_ == 0 && index + 1 >= kFewestSizes) {
          break;
        }
      }
      ++passes_;
    } catch (const Error&) {
      if (is_required()) {
        throw;
      }
      failed_ = true;
    }
  }

  void add_curve(ProfileData& profile) const {
    if (failed_ || passes_ == 0) {
      return;
    }
    std::vector<Sample> samples = summaries();
    std::vector<double> totals;
    for (Sample& sample : samples) {
      totals.push_back(sample.seconds);
      sample.seconds -= experiment_->explained ? experiment_->explained(sample.bytes) : 0;
    }
    profile.curves[experiment_->key] = fit_curve(samples, totals);
  }

 private:
  /// Returns the shortest of the new timings.
  double sample(std::size_t index) {
    timings_.resize(std::max(timings_.size(), index + 1));
    if (experiment_->settles && experiment_->sizes[index] < 2 * kFullShareBytes) {
      static_cast<void>(experiment_->run(experiment_->sizes[index]));
    }
    const Clock::time_point start = Clock::now();
    double shortest = HUGE_VAL;
    std::size_t repeats = 0;
    do {
      timings_[index].push_back(experiment_->run(experiment_->sizes[index]));
      shortest = std::min(shortest, timings_[index].back());
      ++repeats;
    } while ((repeats < kMostRepeats && seconds_since(start) < kRepeatSeconds) ||
             // One disturbed run must not cut the curve short.
             (repeats == 1 && passes_ == 0 && shortest > kLongSeconds && is_a_jump(index)));
    return shortest;
  }

  /// Whether the size took far longer than the one before it predicts.
  [[nodiscard]] bool is_a_jump(std::size_t index) const {
    const auto per_byte = [&](std::size_t at) {
      return timings_[at].back() / static_cast<double>(experiment_->sizes[at]);
    };
    return index > 0 && per_byte(index) > 1.5 * per_byte(index - 1);
  }

  [[nodiscard]] std::vector<Sample> summaries() const {
    std::vector<Sample> samples;
    samples.reserve(timings_.size());
    for (std::size_t index = 0; index < timings_.size(); ++index) {
      samples.push_back(summarize(experiment_->sizes[index], timings_[index]));
    }
    return samples;
  }

  [[nodiscard]] double noise() const {
    double sum = 0;
    for (const Sample& sample : summaries()) {
      sum += sample.noise * sample.noise;
    }
    return std::sqrt(sum / static_cast<double>(timings_.size()));
  }

  const Experiment* experiment_;
  std::vector<std::vector<double>> timings_;  ///< By size.
  unsigned passes_ = 0;
  bool failed_ = false;
};

}  // namespace

Sample summarize(std::size_t bytes, const std::vector<double>& seconds) {
  const double middle = median(seconds);
  if (seconds.size() < 3 || middle <= 0) {
    return {bytes, middle, kUnknownNoise};
  }
  std::vector<double> deviations(seconds.size());
  std::transform(seconds.begin(), seconds.end(), deviations.begin(),
                 [&](double value) { return std::abs(value - middle); });
  // For normal noise, a median's standard error is this many median deviations over the root of the count.
  constexpr double kErrorPerDeviation = 1.86;
  return {bytes, middle,
          kErrorPerDeviation * median(deviations) / middle / std::sqrt(static_cast<double>(seconds.size()))};
}

bool measure(std::span<const Experiment> experiments, Clock::time_point deadline,
             const std::function<void()>& between, ProfileData& profile) {
  std::vector<ExperimentTimings> all_timings(experiments.begin(), experiments.end());
  const auto is_unsettled = [](const ExperimentTimings& timings) { return !timings.is_settled(); };
  for (unsigned turn = 0;
       turn == 0 || (Clock::now() < deadline && std::ranges::any_of(all_timings, is_unsettled)); ++turn) {
    for (ExperimentTimings& timings : all_timings) {
      if (timings.is_due(turn) && (Clock::now() < deadline || (turn == 0 && timings.is_required()))) {
        between();
        timings.run_pass();
      }
    }
  }
  for (const ExperimentTimings& timings : all_timings) {
    timings.add_curve(profile);
  }
  return std::all_of(all_timings.begin(), all_timings.end(),
                     [](const ExperimentTimings& timings) { return timings.has_run(); });
}

}  // namespace xferplan::detail
