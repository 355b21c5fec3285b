#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>
#include <xferplan/copy.hpp>

#include "calibrate/fixture/cold_pool.hpp"
#include "cli/bench/soak/soak_case.hpp"

namespace xferplan::cli {

/// What a soak's threads share: the same pattern in each kind of memory, zeros on the GPU, and a stream.
/// Only CUDA's own copies put the pattern there. Needs a current context.
struct SharedBuffers : detail::Immovable {
  SharedBuffers(detail::Driver& cuda, std::size_t largest_bytes);

  detail::Driver& driver;
  const std::size_t bytes;
  detail::ColdPool pageable;
  detail::ColdPool pinned;
  const std::byte* pageable_pattern;
  const std::byte* pinned_pattern;
  const detail::DeviceBuffer device_pattern;
  const detail::DeviceBuffer device_zeros;
  const detail::OwnedStream stream;
};

/// One thread's buffers and sequence of copies. Each copy is checked alone, against the pattern: a download's
/// source is put on the GPU, and an upload's result fetched, by CUDA. Needs a current context.
class Copier : detail::Immovable {
 public:
  struct Outcome {
    Plan plan;
    std::optional<std::size_t> wrong_offset;
  };

  Copier(Context& context, const SharedBuffers& shared_buffers, std::size_t most_bytes, std::seed_seq& seed);

  [[nodiscard]] const SoakCase& draw();
  /// Runs the copy that was drawn last. Throws Error.
  [[nodiscard]] Outcome run();

 private:
  [[nodiscard]] Plan copy(std::byte* dst, const std::byte* src, Stream stream);

  Context& context_;
  const SharedBuffers& shared_;
  const std::size_t most_bytes_;
  std::mt19937_64 random_;
  SoakCase soak_case_;
  std::vector<Copy> pieces_;
  detail::ColdPool pageable_;
  detail::ColdPool pinned_;
  const detail::DeviceBuffer device_src_;
  const detail::DeviceBuffer device_dst_;
  const detail::OwnedStream stream_;
};

}  // namespace xferplan::cli
