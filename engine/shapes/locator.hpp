#pragma once

#include <array>
#include <map>

#include "engine/driver.hpp"

namespace xferplan::detail {

/// Classifies many addresses with one question to CUDA for each allocation, and one for each neighbourhood of
/// unpinned memory. It remembers answers, so it serves one call only.
class Locator {
 public:
  explicit Locator(Driver& driver) : driver_(driver), granule_shift_(driver.device_granule_shift()) {}

  /// Pinned memory beside unpinned memory may pass for it, unless `exactly`. That costs time, never bytes.
  /// The answer lives as long as the locator, and is the same object for one allocation.
  [[nodiscard]] const Allocation& find(const void* memory, bool exactly = false) {
    const auto address = reinterpret_cast<std::uintptr_t>(memory);
    if (holds(*last_, address)) {
      return *last_;
    }
    return !exactly && unpinned_entry(address) == granule_of(address) ? kUnregistered : look_up(memory);
  }

  /// The GPU's address for pinned memory.
  [[nodiscard]] DeviceAddress map(const void* memory);

 private:
  static constexpr Allocation kUnregistered{};

  static bool holds(const Allocation& allocation, std::uintptr_t address) {
    return address - allocation.base < allocation.bytes;
  }
  /// Never 0.
  [[nodiscard]] std::uintptr_t granule_of(std::uintptr_t address) const {
    return (address >> granule_shift_) + 1;
  }
  std::uintptr_t& unpinned_entry(std::uintptr_t address) {
    return unpinned_[granule_of(address) % unpinned_.size()];
  }
  [[nodiscard]] const Allocation& look_up(const void* memory);

  Driver& driver_;
  unsigned granule_shift_;
  std::map<std::uintptr_t, Allocation> known_;  ///< By the address of their end.
  const Allocation* last_ = &kUnregistered;
  std::array<std::uintptr_t, 1024> unpinned_{};

  const Allocation* mapped_ = nullptr;
  std::uintptr_t mapped_shift_ = 0;
};

}  // namespace xferplan::detail
