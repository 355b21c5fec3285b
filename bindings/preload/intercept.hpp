#pragma once

#include "bindings/preload/runtime.hpp"

namespace xferplan::preload {

/// Makes the copy, through xferplan or the program's runtime. Any failure is that runtime's own.
[[nodiscard]] cudaError_t intercept(const Call& call);

}  // namespace xferplan::preload
