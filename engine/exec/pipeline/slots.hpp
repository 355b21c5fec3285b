#pragma once

#include <optional>
#include <vector>

#include "engine/staging/stager.hpp"

namespace xferplan::detail {

/// A pipeline's host memory: as many slots of the ring as are available or, if none is, pageable ones.
class Slots : Immovable {
 public:
  /// Without a stager, they are pageable. Throws Error: out_of_memory.
  Slots(Stager* stager, std::size_t count, std::size_t slot_bytes) {
    while (stager != nullptr && leases_.size() < count) {
      Ring::Lease lease = stager->take_block(slot_bytes);
      if (lease.slots().empty()) {
        break;
      }
      addresses_.push_back(lease.first().host);
      leases_.push_back(std::move(lease));
    }
    if (leases_.empty()) {
      pageable_ = Mapping::anonymous(count * slot_bytes);
      for (std::size_t slot = 0; slot < count; ++slot) {
        addresses_.push_back(pageable_->data() + slot * slot_bytes);
      }
    }
  }

  [[nodiscard]] unsigned count() const { return static_cast<unsigned>(addresses_.size()); }
  [[nodiscard]] bool are_pinned() const { return !pageable_; }
  /// Chunks use the slots round-robin.
  [[nodiscard]] std::byte* of_chunk(std::size_t index) const { return addresses_[index % addresses_.size()]; }

 private:
  std::vector<Ring::Lease> leases_;
  std::optional<Mapping> pageable_;
  std::vector<std::byte*> addresses_;
};

}  // namespace xferplan::detail
