#pragma once

#include <cstddef>
#include <cstdint>

#include "base/address.hpp"
#include "engine/host/copy_loops.hpp"
#include "planner/cost/budget.hpp"
#include "planner/shape/lines.hpp"

namespace xferplan::detail {

/// Prefetches the start of a run that will be read soon, which no hardware prefetcher can predict.
void prefetch_run(std::uintptr_t address, std::size_t bytes);
/// Prefetches a run that will be written soon. Of a long run, only the partial cache lines at its two ends.
void prefetch_destination(std::uintptr_t address, std::size_t bytes);

/// Copies a line of host memory: long runs by `copy_long`, and short ones by loops made for their width.
void copy_line(const Line& line, CopyLoop copy_long);

}  // namespace xferplan::detail
