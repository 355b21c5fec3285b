#pragma once

#include "engine/device/cuda/entry_points.hpp"
#include "engine/device/driver.hpp"

namespace xferplan::detail {

/// Implements Driver::locate(). `devices` is the number of GPUs.
[[nodiscard]] Allocation locate_pointer(const EntryPoints& api, const void* pointer, int devices);

}  // namespace xferplan::detail
