#include "engine/copies/endpoints.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <xferplan/error.hpp>

#include "base/address.hpp"
#include "base/size_text.hpp"
#include "base/units.hpp"
#include "engine/host/memory_map.hpp"

namespace xferplan::detail {
namespace {

bool is_on_device(Space space) { return space == Space::device || space == Space::managed; }

/// Extends `whole` by the adjacent mapping at `address`. False if nothing is mapped there.
bool join_mapping(Driver& driver, Allocation& whole, std::uintptr_t address) {
  const Allocation next = driver.locate(at_address(address));
  if (next.neighbours != Neighbours::mappings) {
    return false;
  }
  const bool alike = next.space == whole.space && next.device == whole.device;
  whole.cpu_access = whole.cpu_access && next.cpu_access && alike;
  whole.kernel_access = whole.kernel_access && next.kernel_access && alike;
  whole.read_only = whole.read_only || next.read_only;
  whole.base = std::min(whole.base, next.base);
  whole.bytes += next.bytes;
  return true;
}

[[noreturn]] void refuse(const Allocation& allocation, const Range& range, const char* what) {
  const std::size_t room_below = address_of(range.pointer) - allocation.base;
  if (range.below > room_below) {
    throw Error(
        ErrorCode::out_of_range,
        fmt::format("{} reaches {} bytes below its pointer, but its memory starts {} below; with negative "
                    "strides, pass the address of the first element, not the lowest",
                    what, range.below, room_below));
  }
  throw Error(
      ErrorCode::out_of_range,
      fmt::format("{} spans {} bytes, but its {} allocation ends after {}; check the size and the offset",
                  what, range.below + range.bytes, allocation.space == Space::pinned ? "pinned" : "device",
                  range.below + allocation.bytes - room_below));
}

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

Allocation locate_range(Driver& driver, const Range& range, const char* what) {
  Allocation whole = driver.locate(range.pointer);
  if (whole.space == Space::unmapped) {
    throw Error(
        ErrorCode::out_of_range,
        fmt::format("{} is in a reserved range with no memory behind it; map it with cuMemMap", what));
  }
  const auto fits_below = [&] { return range.below <= address_of(range.pointer) - whole.base; };
  const auto fits_above = [&] { return is_within(whole, range.pointer, range.bytes); };
  if (whole.neighbours == Neighbours::mappings) {
    while (!fits_above() && join_mapping(driver, whole, whole.base + whole.bytes)) {
    }
    while (!fits_below() && join_mapping(driver, whole, whole.base - 1)) {
    }
  }
  if (fits_below() && fits_above()) {
    return whole;
  }
  if (whole.neighbours == Neighbours::host_memory &&
      is_accessible(address_of(range.pointer) - range.below, range.below + range.bytes,
                    range.side == Side::dst)) {
    return {};
  }
  refuse(whole, range, what);
}

}  // namespace xferplan::detail
