#pragma once

#include <array>
#include <bitset>
#include <forward_list>
#include <map>

#include "engine/copies/endpoints.hpp"

namespace xferplan::detail {

/// Classifies many addresses with one CUDA query for each allocation, and one for each granule of unpinned
/// memory. Its cached answers can go stale, so use it within one API call only.
class Locator {
 public:
  explicit Locator(Driver& driver)
      : driver_(driver), granule_shift_(driver.capabilities().device_granule_shift) {}

  /// Unless `exactly`, pinned memory next to unpinned memory may be reported as unpinned, which affects only
  /// speed. The result lives as long as the locator, and is the same object for one allocation.
  [[nodiscard]] const Allocation& find(const void* memory, bool exactly = false) {
    const auto address = reinterpret_cast<std::uintptr_t>(memory);
    if (holds(*last_, address)) {
      return *last_;
    }
    return !exactly && is_noted_unpinned(address) ? kUnregistered : look_up(memory);
  }

  /// As locate_range(), which asks CUDA each time. The answer lives as long as the locator.
  [[nodiscard]] const Allocation& find_range(const Range& range, const char* what) {
    return others_.emplace_front(locate_range(driver_, range, what));
  }

  /// Whether a short range is known, without asking CUDA, to lie in `allocation`, a result of find().
  [[nodiscard]] bool is_known_in(const Allocation& allocation, const void* memory, std::size_t bytes) const {
    const auto address = reinterpret_cast<std::uintptr_t>(memory);
    return allocation.space == Space::unregistered
               ? is_noted_unpinned(address) && address - 1 < ~bytes
               : holds(allocation, address) && holds(allocation, address + bytes - 1);
  }

  /// The GPU's address for pinned memory.
  [[nodiscard]] DeviceAddress map(const void* memory) {
    const auto address = reinterpret_cast<std::uintptr_t>(memory);
    if (!holds(*mapped_, address)) {
      mapped_ = &find(memory, true);
      mapped_shift_ = driver_.map(memory) - address;
    }
    return address + mapped_shift_;
  }

 private:
  static constexpr Allocation kUnregistered{};
  static constexpr std::size_t kGranules = 1024;

  static bool holds(const Allocation& allocation, std::uintptr_t address) {
    return address - allocation.base < allocation.bytes;
  }
  [[nodiscard]] bool is_noted_unpinned(std::uintptr_t address) const {
    const std::uintptr_t granule = address >> granule_shift_;
    return noted_[granule % kGranules] && unpinned_[granule % kGranules] == granule;
  }
  [[nodiscard]] const Allocation& look_up(const void* memory);

  Driver& driver_;
  unsigned granule_shift_;
  std::map<std::uintptr_t, Allocation> known_;  ///< By the address of their end.
  std::forward_list<Allocation> others_;        ///< Answers that hold for one range only.
  const Allocation* last_ = &kUnregistered;
  /// Which entries of `unpinned_` are valid. Clearing the array would take longer than a small batch does.
  std::bitset<kGranules> noted_;
  std::array<std::uintptr_t, kGranules> unpinned_;

  const Allocation* mapped_ = &kUnregistered;
  std::uintptr_t mapped_shift_ = 0;
};

}  // namespace xferplan::detail
