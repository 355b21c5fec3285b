#pragma once

#include <cstddef>

#include <xferplan/export.hpp>
#include <xferplan/request.hpp>

namespace xferplan {

/// The request that a copy between these pointers would make: its direction and its kind of memory. It copies
/// nothing and touches no page. Throws Error for the pointers and sizes that plan_and_copy() refuses.
[[nodiscard]] XFERPLAN_API Request examine(const void* dst, const void* src, std::size_t bytes);

}  // namespace xferplan
