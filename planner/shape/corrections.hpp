#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <xferplan/plan.hpp>

#include "base/names.hpp"

namespace xferplan::detail {

/// How many times its prediction each route has lately taken, for one kind of copy. The factors are rounded
/// to steps of 4%, so that all fit in one word, which can be read atomically and be part of a cache's key.
class Corrections {
 public:
  [[nodiscard]] double factor(Route route) const {
    const std::int8_t steps = steps_[index_of(route)];
    return steps == 0 ? 1 : std::exp2(steps / kStepsInOctave);
  }

  /// Ignores a change of less than a step, so that noise does not move the choice between two close routes.
  void follow(Route route, double factor) {
    const double exact = std::clamp(std::log2(factor) * kStepsInOctave, -127.0, 127.0);
    if (std::int8_t& steps = steps_[index_of(route)]; std::abs(exact - steps) > 1) {
      steps = static_cast<std::int8_t>(std::lround(exact));
    }
  }

  [[nodiscard]] std::uint64_t word() const { return std::bit_cast<std::uint64_t>(steps_); }

 private:
  static constexpr double kStepsInOctave = 16;
  static_assert(kNames<Route>.size() <= sizeof(std::uint64_t));

  alignas(std::uint64_t) std::array<std::int8_t, sizeof(std::uint64_t)> steps_{};
};

}  // namespace xferplan::detail
