#include "engine/device/pinning.hpp"

#include <xferplan/error.hpp>

namespace xferplan::detail {

void pin_as_allowed(Driver& driver, const void* memory, std::size_t bytes, bool reading_suffices) {
  try {
    driver.pin(memory, bytes, false);
  } catch (const Error& first) {
    if (!reading_suffices) {
      throw;
    }
    try {
      driver.pin(memory, bytes, true);
    } catch (const Error&) {
      throw first;
    }
  }
}

}  // namespace xferplan::detail
