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
  Endpoints ends{.dst = dst, .src = src};
  if (is_on_device(dst.space)) {
    ends.direction = is_on_device(src.space) ? Direction::device : Direction::up;

  } else if (is_on_device(src.space)) {
    ends.direction = Direction::down;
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
  if (!is_sound_range(memory, bytes)) {
    throw Error(ErrorCode::out_of_range,
                fmt::format("{} would span {} bytes, past the limit of {} or the end of the address space; "
                            "check the size for an overflow",
                            what, bytes, format_size(kMaxRequestBytes)));
  }
}

void check_within(const Allocation& allocation, const void* memory, std::size_t bytes, const char* what) {
  if (!is_within(allocation, memory, bytes)) {
    const std::size_t room = allocation.base + allocation.bytes - reinterpret_cast<std::uintptr_t>(memory);
    throw Error(
        ErrorCode::out_of_range,
        fmt::format("{} spans {} bytes, but its {} allocation ends after {}; check the size and the offset",
                    what, bytes, allocation.space == Space::pinned ? "pinned" : "device", room));
  }
}

void check_below(const Allocation& allocation, const void* memory, std::size_t bytes, const char* what) {
  if (const std::size_t room = reinterpret_cast<std::uintptr_t>(memory) - allocation.base; bytes > room) {
    throw Error(
        ErrorCode::out_of_range,
        fmt::format("{} reaches {} bytes below its pointer, but its memory starts {} below; with negative "
                    "strides, pass the address of the first element, not the lowest",
                    what, bytes, room));
  }
}

Allocation locate_range(Driver& driver, const void* memory, std::size_t bytes, const char* what) {
  const Allocation allocation = driver.locate(memory);
  check_within(allocation, memory, bytes, what);
  return allocation;
}

}  // namespace xferplan::detail
