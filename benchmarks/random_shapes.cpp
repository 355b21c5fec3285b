#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <xferplan/xferplan.hpp>

#include "benchmarks/buffers.hpp"
#include "benchmarks/scattered_batch.hpp"

namespace xferplan::bench {
namespace {

using detail::kKiB;
using detail::kMiB;

constexpr unsigned kCases = 200;
constexpr Sampling kSampling{.min_rounds = 5, .seconds = 0.01};

/// A log-uniform random number from 1 to `most`.
std::size_t draw(std::mt19937& random, std::size_t most) {
  const double exponent =
      std::uniform_real_distribution(0.0, std::log2(static_cast<double>(most) + 1))(random);
  return std::clamp<std::size_t>(static_cast<std::size_t>(std::exp2(exponent)), 1, most);
}

std::size_t draw_alignment(std::mt19937& random) {
  return std::array<std::size_t, 3>{1, 4, 256}.at(random() % 3);
}

/// The counter "excess_us" is how far xferplan's time exceeds that of CUDA's call plus 5% plus 1 us.
void report(benchmark::State& state, const std::vector<double>& medians, const std::string& shape,
            const Plan& plan) {
  state.counters["excess_us"] = (medians[0] - 1.05 * medians[1]) * 1e6 - 1;
  state.SetLabel(shape + ", " + to_string(plan));
}

void compare_volume(benchmark::State& state, Direction direction, Memory memory, std::mt19937& random) {
  const std::size_t alignment = draw_alignment(random);
  const std::size_t width = detail::round_up(draw(random, 64 * kKiB), std::min<std::size_t>(alignment, 4));
  const auto draw_pitch = [&] {
    return detail::round_up(width + (random() % 4 == 0 ? 0 : draw(random, 8 * kKiB)), alignment);
  };
  const std::size_t dst_pitch = draw_pitch();
  const std::size_t src_pitch = draw_pitch();
  const std::size_t most_rows = std::min(256 * kKiB, 64 * kMiB / std::max(dst_pitch, src_pitch));
  const std::size_t layers = random() % 3 == 0 ? draw(random, 64) : 1;
  const std::size_t rows = draw(random, most_rows / layers);
  const std::size_t layer_rows = rows + draw(random, rows);
  const std::size_t extent = layers * layer_rows * std::max(dst_pitch, src_pitch);

  Plan plan;
  const auto by_xferplan = [&](std::byte* dst, const std::byte* src) {
    plan = plan_and_copy_3d(dst, {dst_pitch, dst_pitch * layer_rows}, src,
                            {src_pitch, src_pitch * layer_rows}, width, rows, layers);
  };
  const auto by_cuda = [&](std::byte* dst, const std::byte* src) {
    cudaMemcpy3DParms volume{};
    volume.dstPtr = {dst, dst_pitch, width, layer_rows};
    volume.srcPtr = {const_cast<std::byte*>(src), src_pitch, width, layer_rows};
    volume.extent = {width, rows, layers};
    volume.kind = cudaMemcpyDefault;
    check(layers > 1 ? cudaMemcpy3D(&volume)
                     : cudaMemcpy2D(dst, dst_pitch, src, src_pitch, width, rows, cudaMemcpyDefault));
  };
  const auto medians = compare(state,
                               {copier("xferplan", direction, memory, extent, by_xferplan),
                                copier("cuda", direction, memory, extent, by_cuda)},
                               kSampling);
  report(state, medians, fmt::format("{}x{}x{} pitches {} {}", width, rows, layers, dst_pitch, src_pitch),
         plan);
}

void compare_batch(benchmark::State& state, Direction direction, Memory memory, std::mt19937& random) {
  const std::size_t largest = draw(random, 2 * kMiB);
  std::vector<std::size_t> sizes(draw(random, std::min(5'000 * largest, 64 * kMiB) / largest), largest);
  if (random() % 2 == 0) {
    std::generate(sizes.begin(), sizes.end(), [&] { return draw(random, largest); });
  }
  const ScatteredBatch batch(direction, memory, sizes, draw_alignment(random), random);
  Plan plan;
  const auto medians = compare(state, {batch.by_xferplan(plan), batch.by_cuda()}, kSampling);
  report(state, medians, fmt::format("{} pieces", sizes.size()), plan);
}

const bool kRegistered = [] {
  for (unsigned seed = 0; seed < kCases; ++seed) {
    add_case(fmt::format("random_shape/{}", seed), [seed](benchmark::State& state) {
      std::mt19937 random(seed);
      const Direction direction =
          std::array{Direction::up, Direction::down, Direction::up, Direction::down, Direction::device}.at(
              random() % 5);
      const Memory memory = random() % 2 == 0 ? Memory::pageable : Memory::pinned;
      (seed % 3 == 0 ? compare_batch : compare_volume)(state, direction, memory, random);
    });
  }
  return true;
}();

}  // namespace
}  // namespace xferplan::bench
