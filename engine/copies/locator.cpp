#include "engine/copies/locator.hpp"

namespace xferplan::detail {

const Allocation& Locator::look_up(const void* memory) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory);
  auto found = known_.upper_bound(address);
  if (found == known_.end() || !holds(found->second, address)) {
    const Allocation allocation = driver_.locate(memory);
    if (allocation.space == Space::unregistered) {
      const std::uintptr_t granule = address >> granule_shift_;
      unpinned_[granule % kGranules] = granule;
      noted_.set(granule % kGranules);
      return kUnregistered;
    }
    if (allocation.space == Space::unmapped) {
      return others_.emplace_front(allocation);
    }
    found = known_.emplace_hint(found, allocation.base + allocation.bytes, allocation);
  }
  last_ = &found->second;
  return *last_;
}

}  // namespace xferplan::detail
