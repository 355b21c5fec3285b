#include "engine/endpoints.hpp"

#include <fmt/format.h>

#include <xferplan/error.hpp>

#include "planner/size_text.hpp"
#include "planner/units.hpp"

namespace xferplan::detail {
namespace {

bool is_on_device(Space space) { return space == Space::device || space == Space::managed; }

}  // namespace

Endpoints Endpoints::between(const Allocation& dst, const Allocation& src) {
  Endpoints ends;
  ends.source = src.space;
  if (is_on_device(dst.space)) {
    ends.direction = is_on_device(src.space) ? Direction::device : Direction::up;
    ends.device = dst;
  } else if (is_on_device(src.space)) {
    ends.direction = Direction::down;
    ends.device = src;
  }
  if (dst.space == Space::managed || src.space == Space::managed) {
    ends.memory = Memory::managed;
  } else if (dst.space == Space::pinned || src.space == Space::pinned) {
    ends.memory = Memory::pinned;
  }
  return ends;
}

[[gnu::hot]] void check_range(const void* memory, std::size_t bytes, const char* what) {
  if (memory == nullptr) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("{} is a null pointer; check that its allocation succeeded", what));
  }
  if (bytes > kMaxRequestBytes || reinterpret_cast<std::uintptr_t>(memory) + bytes < bytes) {
    throw Error(ErrorCode::out_of_range,
                fmt::format("{} would span {} bytes, past the limit of {} or the end of the address space; "
                            "check the size for an overflow",
                            what, bytes, format_size(kMaxRequestBytes)));
  }
}

void check_within(const Allocation& allocation, const void* memory, std::size_t bytes, const char* what) {
  const std::size_t room = allocation.base + allocation.bytes - reinterpret_cast<std::uintptr_t>(memory);
  if (allocation.space != Space::unregistered && bytes > room) {
    throw Error(
        ErrorCode::out_of_range,
        fmt::format("{} spans {} bytes, but its {} allocation ends after {}; check the size and the offset",
                    what, bytes, allocation.space == Space::pinned ? "pinned" : "device", room));
  }
}

Allocation locate_range(Driver& driver, const void* memory, std::size_t bytes, const char* what) {
  const Allocation allocation = driver.locate(memory);
  check_within(allocation, memory, bytes, what);
  return allocation;
}

}  // namespace xferplan::detail
