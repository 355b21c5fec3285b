#pragma once

#include <functional>
#include <vector>

#include "cli/doctor/system.hpp"
#include "engine/device/driver.hpp"
#include "planner/cost/budget.hpp"

namespace xferplan::cli {

/// For each direction, the seconds from a common start to the end of each of its copies.
using FinishTimes = std::vector<std::vector<double>>;

/// Copies a second, up to when the first direction is done: after that, the other has the link to itself.
[[nodiscard]] double copies_per_second(const FinishTimes& finished, std::size_t which);

inline constexpr std::size_t kBytesEachWay = detail::kDefaultPinnedBytes / 2;

/// Sets the system's four rates, in about a second however slow the link is. `pinned` holds kBytesEachWay
/// twice. Calls `while_busy` once, while copies run. Needs a current context.
void measure_link_rates(detail::Driver& driver, std::byte* pinned, System& system,
                        const std::function<void()>& while_busy);

}  // namespace xferplan::cli
