#pragma once

#include <vector>

#include "engine/cargo.hpp"

namespace xferplan::detail {

/// Pieces of a batch that go the same way between the same kinds of memory.
class BatchCargo final : public Cargo {
 public:
  /// Longer pieces are cut, so that many warps share them.
  static constexpr std::size_t kStretchBytes = 16 * kKiB;
  /// Their table fits in one slot, and their stream within 32-bit offsets.
  static constexpr std::size_t kMostStretches = 128 * kKiB;

  BatchCargo(Driver& driver, const Endpoints& ends, std::size_t expected_pieces) : Cargo(driver, ends) {
    pieces_.reserve(expected_pieces);
  }

  /// The piece is not empty.
  void add(const Copy& piece) {
    pieces_.push_back(piece);
    sizes_.add(piece.bytes);
    skews_ |= reinterpret_cast<std::uintptr_t>(piece.dst) ^ reinterpret_cast<std::uintptr_t>(piece.src);
    bytes_ += piece.bytes;
    stretches_ += divide_up(piece.bytes, kStretchBytes);
  }

  [[nodiscard]] std::span<const Copy> pieces() const { return pieces_; }
  [[nodiscard]] std::size_t stretches() const { return stretches_; }

  [[nodiscard]] Task task() const override;
  [[nodiscard]] std::span<std::byte> host_range() const override { return {}; }
  [[nodiscard]] std::size_t table_bytes() const override { return stretches_ * sizeof(Stretch); }

  void copy_directly(StreamHandle default_stream) const override;
  void queue_directly(StreamHandle stream) const override { driver().queue_batch(pieces_, stream); }
  void queue_kernel(const Gear& gear, StreamHandle stream) const override;
  [[nodiscard]] Sides sides(const Plan& plan, const Gear& gear) const override;

 private:
  /// Fills the table. `reach` turns a piece into the one that the table's reader can address.
  template <typename Reach>
  [[nodiscard]] std::span<const Stretch> tabulate(const Block& table, Reach reach) const;

  std::vector<Copy> pieces_;
  BatchSizes sizes_;
  std::uintptr_t skews_ = 0;
  std::size_t bytes_ = 0;
  std::size_t stretches_ = 0;
};

}  // namespace xferplan::detail
