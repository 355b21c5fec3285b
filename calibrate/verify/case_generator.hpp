#pragma once

#include <cstddef>
#include <cstdint>
#include <random>

#include "calibrate/fixture/copy_case.hpp"

namespace xferplan::detail {

/// Draws copies of each kind in turn, with log-uniform sizes. A seed gives the same copies on every machine.
class CaseGenerator {
 public:
  /// No side of a copy spans more than `largest_extent`, which is at least 4 MiB.
  CaseGenerator(std::uint64_t seed, std::size_t largest_extent)
      : random_(seed), largest_extent_(largest_extent) {}

  [[nodiscard]] CopyCase next();

 private:
  [[nodiscard]] std::size_t size_between(std::size_t least, std::size_t most);
  void draw_runs(CopyCase& copy);

  std::mt19937_64 random_;
  std::size_t largest_extent_;
  std::size_t drawn_ = 0;
};

}  // namespace xferplan::detail
