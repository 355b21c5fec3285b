#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include <xferplan/context.hpp>
#include <xferplan/export.hpp>
#include <xferplan/plan.hpp>
#include <xferplan/stream.hpp>

namespace xferplan {

struct Options {
  /// By default, Context::shared() of the GPU that owns the device memory.
  Context* context = nullptr;
  /// Runs this route and these settings, cut to the context's limits, instead of the planner's choice.
  std::optional<Plan> plan = std::nullopt;
  /// How many times this host buffer will be copied. It decides Plan::pin_pays.
  std::uint64_t reuse = 1;
  /// Lets the planner pin the host buffer for the call. No other thread may copy those pages meanwhile.
  bool allow_register = false;
  /// Rules out the routes that launch a kernel, which waits while the GPU is full.
  bool copy_engines_only = false;
  /// Fills in Plan::timing. A timed blocking copy is always complete on return.
  bool timed = false;
};

/// Stands in for cudaMemcpy(dst, src, bytes, cudaMemcpyDefault), after the stream's earlier work, and
/// returns the plan that ran. Route::direct on a default stream is exactly that call; everything else is
/// complete on return. Safe from many threads. Throws Error.
XFERPLAN_API Plan plan_and_copy(void* dst, const void* src, std::size_t bytes, Stream stream = {},
                                const Options& options = {});

}  // namespace xferplan
