#include "engine/shapes/locator.hpp"

namespace xferplan::detail {

const Allocation& Locator::look_up(const void* memory) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory);
  auto found = known_.upper_bound(address);
  if (found == known_.end() || !holds(found->second, address)) {
    const Allocation allocation = driver_.locate(memory);
    if (allocation.space == Space::unregistered) {
      unpinned_entry(address) = granule_of(address);
      return kUnregistered;
    }
    found = known_.emplace_hint(found, allocation.base + allocation.bytes, allocation);
  }
  last_ = &found->second;
  return *last_;
}

DeviceAddress Locator::map(const void* memory) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory);
  if (const Allocation& allocation = find(memory, true); &allocation != mapped_) {
    mapped_shift_ = driver_.map(memory) - address;
    mapped_ = &allocation;
  }
  return address + mapped_shift_;
}

}  // namespace xferplan::detail
