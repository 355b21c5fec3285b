#pragma once

#include "tests/contract/backend.hpp"

namespace xferplan::test {

/// Backend::map_parts(), on the current GPU.
[[nodiscard]] std::shared_ptr<std::byte> map_cuda_parts(const std::vector<Part>& parts, bool reserved_apart);

}  // namespace xferplan::test
