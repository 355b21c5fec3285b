#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <xferplan/context.hpp>

#include "calibrate/fixture/timing_fixture.hpp"
#include "cli/common/shape_spec.hpp"

namespace xferplan::cli {

/// Bytes moved up or down in some number of calls, each of which is waited for.
struct Transfer {
  Direction direction = Direction::up;
  std::size_t bytes = 0;
  std::size_t calls = 1;  ///< At most `bytes`.
  /// If set, the same bytes are also timed in this shape, in one call.
  std::optional<ShapeSpec> shape = std::nullopt;

  /// The bytes as one block, and in the shape if there is one.
  [[nodiscard]] detail::CopyCase contiguous(Memory memory = Memory::pageable) const;
  [[nodiscard]] detail::CopyCase shaped() const;
};

/// For a whole transfer.
struct Timing {
  double seconds = 0;
  double predicted_seconds = 0;
};

/// Pageable memory in a transfer's shape.
struct ShapedResult {
  Timing xferplan;
  Timing cuda;
  Plan plan;
};

struct ComparisonResult {
  Transfer transfer;
  Timing xferplan;
  Timing cuda_pageable;
  Timing cuda_pinned;
  Plan plan;  ///< Of xferplan's last call.
  std::optional<ShapedResult> shaped = std::nullopt;
};

/// Times xferplan against CUDA's copies on a context's GPU. Only the thread that made it may use it.
class Comparison : detail::Immovable {
 public:
  /// Host buffers rotate through at least `cold_bytes` of memory. Throws Error.
  Comparison(Context& context, const Transfer& largest, std::size_t cold_bytes);

  /// One round that checks every byte, then timed ones. Throws if a byte is wrong.
  [[nodiscard]] ComparisonResult run(const Transfer& transfer);

 private:
  /// One way to make a transfer: a column of the result.
  struct Variant {
    detail::CopyCase copy;
    bool by_xferplan = false;
  };

  [[nodiscard]] std::byte* cold_buffer(const detail::CopyCase& copy);
  detail::TimedCopy time(const Variant& variant, std::byte* host);
  void copy_with_cuda(Direction direction, std::span<std::byte> host);
  [[nodiscard]] bool copies_block_correctly(const Variant& variant);
  [[nodiscard]] bool copies_shape_correctly(const Variant& variant);
  void check(const Variant& variant);

  Context& context_;
  detail::TimingFixture fixture_;
  std::uint64_t checks_ = 0;
};

}  // namespace xferplan::cli
