#pragma once

#include <vector>

#include "engine/copies/descriptor.hpp"

namespace xferplan::detail {

/// Pieces of a batch that go the same way between the same kinds of memory.
class BatchDescriptor final : public CopyDescriptor {
 public:
  /// Longer pieces are cut, so that many warps share them.
  static constexpr std::size_t kEntryBytes = 16 * kKiB;
  /// Their table fits in one slot, and their stream within 32-bit offsets.
  static constexpr std::size_t kMostEntries = 128 * kKiB;

  using CopyDescriptor::CopyDescriptor;

  /// None is empty. If they `last` as long as the descriptor, they may be used where they are: a copy of a
  /// long list costs more in page faults than all else that is done with it.
  void add_all(std::span<const Copy> pieces, bool last);
  void add(const Copy& piece) { add_all({&piece, 1}, false); }
  /// Adds a part of any kind, which must outlive this descriptor. It then suits the direct route alone.
  void join(const BatchDescriptor& part);

  [[nodiscard]] std::span<const Copy> pieces() const { return pieces_; }
  [[nodiscard]] std::size_t entries() const { return entries_; }

  [[nodiscard]] Task task() const override;
  [[nodiscard]] std::span<std::byte> host_range() const override { return {}; }
  [[nodiscard]] std::size_t table_bytes() const override { return entries_ * sizeof(TableEntry); }
  [[nodiscard]] bool is_batch() const override { return true; }

  void queue_directly(StreamHandle stream) const override;
  void queue_kernel(const AuxBuffers& aux, StreamHandle stream) const override;
  [[nodiscard]] Sides sides(const Plan& plan, const AuxBuffers& aux) const override;

 private:
  [[nodiscard]] bool is_unpinned() const {
    return ends().dst.space == Space::unregistered || ends().src.space == Space::unregistered;
  }

  /// Fills the table. `reach` turns a piece into the one that the table's reader can address.
  template <typename Reach>
  [[nodiscard]] std::span<const TableEntry> tabulate(const Block& table, Reach reach) const;

  std::span<const Copy> pieces_;
  std::vector<Copy> own_pieces_;
  std::vector<const BatchDescriptor*> parts_;  ///< Those that were joined.
  BatchSizes sizes_;
  std::size_t bytes_ = 0;
  std::size_t entries_ = 0;
};

}  // namespace xferplan::detail
