#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <xferplan/context.hpp>

#include "calibrate/fixture/cold_pool.hpp"
#include "cli/tiling.hpp"
#include "engine/device/driver_scopes.hpp"

namespace xferplan::cli {

/// Bytes moved up or down in some number of calls, each of which is waited for.
struct Transfer {
  Direction direction = Direction::up;
  std::size_t bytes = 0;
  std::size_t calls = 1;  ///< At most `bytes`.
  /// Has the same bytes timed in this shape too, in one call.
  std::optional<Tiling> tiling = std::nullopt;

  /// From the first byte to the last on one side, or on the sparser of the two.
  [[nodiscard]] std::size_t extent(std::size_t Tiling::* pitch) const {
    return tiling ? (bytes / tiling->piece_bytes - 1) * ((*tiling).*pitch) + tiling->piece_bytes : bytes;
  }
  [[nodiscard]] std::size_t extent() const {
    return std::max(extent(&Tiling::host_pitch), extent(&Tiling::device_pitch));
  }
};

/// For a whole transfer.
struct Timing {
  double seconds = 0;
  double predicted_seconds = 0;
};

/// Pageable memory in a transfer's tiling.
struct ShapedResult {
  Timing xferplan;
  Timing cuda;
  Plan plan;
};

struct RaceResult {
  Transfer transfer;
  Timing xferplan;
  Timing cuda_pageable;
  Timing cuda_pinned;
  Plan plan;  ///< Of xferplan's last call.
  std::optional<ShapedResult> shaped = std::nullopt;
};

/// Times xferplan against CUDA's copies on a context's GPU. For the thread that made it.
class Race : detail::Immovable {
 public:
  /// Host buffers rotate through `cold_bytes` of memory, or more. Throws Error.
  Race(Context& context, std::size_t largest_bytes, std::size_t largest_extent, std::size_t cold_bytes);

  /// One round that checks every byte, then timed ones. Throws if a byte is wrong.
  [[nodiscard]] RaceResult run(const Transfer& transfer);

 private:
  enum class Runner : std::uint8_t { cuda_pageable, cuda_pinned, xferplan, cuda_shaped, xferplan_shaped };

  static constexpr bool is_shaped(Runner runner) { return runner >= Runner::cuda_shaped; }

  [[nodiscard]] std::byte* cold_buffer(Runner runner, const Transfer& transfer);
  Timing copy(Runner runner, const Transfer& transfer, std::byte* host);
  Timing copy_shaped(Runner runner, const Transfer& transfer, const Tiling& tiling, std::byte* host);
  [[nodiscard]] bool is_right(Runner runner, const Transfer& transfer);
  [[nodiscard]] bool is_right_shaped(Runner runner, const Transfer& transfer, const Tiling& tiling);
  void check(Runner runner, const Transfer& transfer);

  Context& context_;
  detail::Driver& driver_;
  const detail::DeviceScope scope_;
  const detail::DeviceBuffer device_;
  detail::ColdPool pageable_;
  detail::ColdPool pinned_;
  std::uint64_t checks_ = 0;
  Plan last_plan_;
  Plan last_shaped_plan_;
};

}  // namespace xferplan::cli
