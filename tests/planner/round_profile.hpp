#pragma once

#include <algorithm>

#include "tests/support/known_profile.hpp"

namespace xferplan::test {

inline detail::Curve line(double microseconds, double gb_per_s) {
  return {.segments = {{0, microseconds / 1e6, gb_per_s == 0 ? 0 : 1 / (gb_per_s * 1e9)}}, .measured = {}};
}

/// A made-up machine in round numbers, so that a test can change one and work out the plan by hand.
struct RoundMachine {
  double link_gb_per_s = 50;
  double pageable_gb_per_s = 10;  ///< CUDA's own call. Into untouched pages it is a fifth of this.
  double thread_gb_per_s = 8;  ///< One streaming thread. Cached stores give half, untouched pages a quarter.
  double memory_gb_per_s = 100;  ///< All threads together.
  double pin_gb_per_s = 2;
  double staging_us = 100;
  double wake_us = 500;
  double error = 0.01;

  [[nodiscard]] detail::ProfileData data() const {
    using detail::Path;
    detail::ProfileData profile;
    auto& curves = profile.curves;
    curves[{Path::cuda, Direction::device}] = line(5, 1000);
    for (const Direction direction : {Direction::up, Direction::down}) {
      curves[{Path::cuda, direction, Memory::pinned}] = line(10, link_gb_per_s);
      curves[{Path::chunk, direction}] = line(2, link_gb_per_s);
      curves[{Path::submit, direction}] = line(2, 0);
      curves[{Path::wake, direction}] = line(wake_us, 0);
    }
    add_memory(profile, Direction::up, Memory::pageable);
    add_memory(profile, Direction::down, Memory::pageable);
    add_memory(profile, Direction::down, Memory::untouched);
    for (auto& [key, curve] : curves) curve.error = error;
    return profile;
  }

 private:
  void add_memory(detail::ProfileData& profile, Direction direction, Memory memory) const {
    using detail::Path;
    const bool faults = memory == Memory::untouched;
    auto& curves = profile.curves;
    curves[{Path::cuda, direction, memory}] = line(10, pageable_gb_per_s / (faults ? 5 : 1));
    curves[{Path::pin, Direction::up, memory}] = line(0, pin_gb_per_s);
    for (const Store store : {Store::cached, Store::streaming}) {
      const double each = thread_gb_per_s / (faults ? 4 : 1) / (store == Store::cached ? 2 : 1);
      for (unsigned threads = 1; threads <= 16; threads *= 2) {
        const double rate = std::min(threads * each, memory_gb_per_s);
        curves[{Path::host, direction, memory, store, threads}] = line(1, rate);
        curves[{Path::staging, direction, memory, store, threads}] =
            rate < link_gb_per_s ? line(1 + staging_us, rate) : line(10 + staging_us, link_gb_per_s);
      }
    }
  }
};

}  // namespace xferplan::test
