#pragma once

#include <cstddef>

#include "engine/device/driver.hpp"

namespace xferplan::detail {

/// Pins for reading and writing or, if that fails and `reading_suffices`, for reading, as a read-only
/// mapping needs. Throws the first Error.
void pin_as_allowed(Driver& driver, const void* memory, std::size_t bytes, bool reading_suffices);

}  // namespace xferplan::detail
