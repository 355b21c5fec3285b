#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "engine/device/driver.hpp"

namespace xferplan::detail {

/// Times the kernels of a pipeline's first chunks, without waiting for them.
class KernelClock {
 public:
  struct Sample {
    std::size_t bytes = 0;
    std::shared_ptr<const Event> start;
    std::shared_ptr<const Event> end;
  };

  [[nodiscard]] bool wants_more() const { return samples_.size() < kSamples; }
  /// Samples must not overlap in time.
  void add(Sample sample) { samples_.push_back(std::move(sample)); }

  /// Empty until the samples so far have run.
  [[nodiscard]] std::optional<double> bytes_per_second() const {
    if (samples_.empty() || !samples_.back().end->is_reached()) {
      return std::nullopt;
    }
    double fastest = 1;
    for (const auto& [bytes, start, end] : samples_) {
      fastest =
          std::max(fastest, static_cast<double>(bytes) / std::max(end->seconds_since(*start), kResolution));
    }
    return fastest;
  }

 private:
  /// The fastest counts, since a first launch also loads the kernel.
  static constexpr std::size_t kSamples = 3;
  static constexpr double kResolution = 0.5e-6;  // Of CUDA's events, in seconds.

  std::vector<Sample> samples_;
};

}  // namespace xferplan::detail
