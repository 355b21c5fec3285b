#pragma once

#include <cstddef>
#include <cstdint>

#include "base/address.hpp"
#include "engine/host/copy_loops.hpp"
#include "planner/cost/budget.hpp"
#include "planner/shape/lines.hpp"

namespace xferplan::detail {

/// Asks for the start of a run that is to be read soon. No hardware prefetcher can guess where it lies.
void prefetch_run(std::uintptr_t address, std::size_t bytes);

/// Copies a line of host memory: long runs by `copy_long`, and short ones by loops made for their width.
void copy_line(const Line& line, CopyLoop copy_long);

}  // namespace xferplan::detail
