#pragma once

#include <cstdint>
#include <span>

#include "base/units.hpp"
#include "engine/staging/sides.hpp"

namespace xferplan::detail {

/// From this size on, a look at the page cache costs about 1% of a cached copy.
inline constexpr std::size_t kSmallestReadAheadBytes = 16 * kMiB;
/// A request that keeps a disk streaming.
inline constexpr std::size_t kDiskSliceBytes = kMiB;

// Both judge from a few pages. A wrong answer costs time, never bytes.

/// Linux says yes for any file that the user neither owns nor may write.
[[nodiscard]] bool is_cached(std::span<const std::byte> mapping);
[[nodiscard]] bool is_cached(int descriptor, std::uint64_t offset, std::size_t bytes);

/// Keeps the disk in front of whoever reads this slice of the `total` bytes from `start` on.
void read_ahead(int descriptor, std::uint64_t start, std::size_t total, std::size_t offset,
                std::size_t bytes);

/// The source of an upload whose pages are still on disk. Faults alone would read one small window at a time.
class UncachedMapping final : public HostSide {
 public:
  UncachedMapping(const Plan& plan, std::span<std::byte> mapping)
      : copier_(plan, mapping.data()), mapping_(mapping) {}

  void move(std::size_t offset, std::size_t bytes, std::byte* packed) const override;
  [[nodiscard]] std::size_t slice_bytes() const override { return kDiskSliceBytes; }
  [[nodiscard]] bool may_block() const override { return true; }

 private:
  ContiguousHost copier_;
  std::span<std::byte> mapping_;
};

}  // namespace xferplan::detail
