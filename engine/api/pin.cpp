#include <xferplan/error.hpp>
#include <xferplan/pin.hpp>

#include "engine/copies/endpoints.hpp"
#include "engine/device/pinning.hpp"

namespace xferplan {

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
