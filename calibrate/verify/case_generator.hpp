#pragma once

#include <cstddef>
#include <cstdint>
#include <random>

#include "planner/shape/task.hpp"

namespace xferplan::detail {

/// A copy to try the planner on: `runs` runs of `width` bytes.
struct CopyCase {
  Direction direction = Direction::up;
  Memory memory = Memory::pageable;
  Form form = Form::contiguous;
  std::size_t width = 0;
  std::size_t runs = 1;
  std::size_t host_pitch = 0;  ///< The source's, between devices.
  std::size_t device_pitch = 0;
  /// How far into a page the host's side starts.
  std::size_t host_offset = 0;

  [[nodiscard]] std::size_t bytes() const { return width * runs; }
  [[nodiscard]] std::size_t host_extent() const { return host_offset + (runs - 1) * host_pitch + width; }
  [[nodiscard]] std::size_t device_extent() const { return (runs - 1) * device_pitch + width; }
  [[nodiscard]] std::size_t dst_pitch() const {
    return direction == Direction::down ? host_pitch : device_pitch;
  }
  [[nodiscard]] std::size_t src_pitch() const {
    return direction == Direction::down ? device_pitch : host_pitch;
  }
  [[nodiscard]] Request request() const;
};

/// Draws cases of each kind in turn, with sizes that are as often in one octave as in another. A seed
/// gives the same ones everywhere.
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
