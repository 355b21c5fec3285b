#pragma once

#include "engine/device/cuda/entry_points.hpp"
#include "engine/device/driver.hpp"

namespace xferplan::detail {

/// Driver::locate(), on a machine with so many GPUs.
[[nodiscard]] Allocation locate_pointer(const EntryPoints& api, const void* pointer, int devices);

}  // namespace xferplan::detail
