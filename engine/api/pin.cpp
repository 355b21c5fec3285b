#include "engine/device/pinning.hpp"

#include <xferplan/error.hpp>
#include <xferplan/pin.hpp>

#include "engine/copies/endpoints.hpp"

namespace xferplan {

void detail::pin_as_allowed(Driver& driver, const void* memory, std::size_t bytes, bool reading_suffices) {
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

Pin pin(const void* memory, std::size_t bytes) {
  if (bytes == 0) {
    return {};
  }
  constexpr const char* kWhat = "the memory to pin";
  detail::check_range(memory, bytes, kWhat);
  detail::Driver& driver = detail::system_driver();
  const detail::Space space = detail::locate_range(driver, {memory, bytes}, kWhat).space;
  if (space == detail::Space::pinned) {
    return {};
  }
  if (space != detail::Space::unregistered) {
    throw Error(ErrorCode::invalid_argument,
                "the memory to pin is device or managed memory; pin the host's side");
  }
  detail::pin_as_allowed(driver, memory, bytes, true);
  return Pin(memory);
}

Pin::~Pin() {
  if (registered_ != nullptr) {
    detail::system_driver().unpin(registered_);
  }
}

}  // namespace xferplan
