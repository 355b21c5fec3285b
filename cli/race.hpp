#pragma once

#include <cstddef>
#include <cstdint>
#include <xferplan/context.hpp>

#include "calibrate/cold_pool.hpp"
#include "engine/driver_scopes.hpp"

namespace xferplan::cli {

/// Bytes moved up or down in some number of calls, each of which is waited for.
struct Transfer {
  Direction direction = Direction::up;
  std::size_t bytes = 0;
  std::size_t calls = 1;  ///< At most `bytes`.
};

/// For a whole transfer.
struct Timing {
  double seconds = 0;
  double predicted_seconds = 0;
};

struct RaceResult {
  Transfer transfer;
  Timing xferplan;
  Timing cuda_pageable;
  Timing cuda_pinned;
  Plan plan;  ///< Of xferplan's last call.
};

/// Times xferplan against CUDA's copies on a context's GPU. For the thread that made it.
class Race : detail::Immovable {
 public:
  /// Host buffers rotate through `cold_bytes` of memory, or more. Throws Error.
  Race(Context& context, std::size_t largest_bytes, std::size_t cold_bytes);

  /// One round that checks every byte, then timed ones. Throws if a byte is wrong.
  [[nodiscard]] RaceResult run(const Transfer& transfer);

 private:
  enum class Runner : std::uint8_t { cuda_pageable, cuda_pinned, xferplan };

  [[nodiscard]] std::byte* cold_buffer(Runner runner, std::size_t bytes);
  Timing copy(Runner runner, const Transfer& transfer, std::byte* host);
  void check(Runner runner, const Transfer& transfer);

  Context& context_;
  detail::Driver& driver_;
  const detail::DeviceScope scope_;
  const detail::DeviceBuffer device_;
  detail::ColdPool pageable_;
  detail::ColdPool pinned_;
  std::uint64_t checks_ = 0;
  Plan last_plan_;
};

}  // namespace xferplan::cli
