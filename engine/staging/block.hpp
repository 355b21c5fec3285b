#pragma once

#include <cstddef>

#include "engine/device/driver.hpp"

namespace xferplan::detail {

/// A view of pinned memory, by both of its addresses.
struct Block {
  std::byte* host = nullptr;
  DeviceAddress device = 0;

  [[nodiscard]] Block at(std::size_t offset) const { return {host + offset, device + offset}; }
};

}  // namespace xferplan::detail
