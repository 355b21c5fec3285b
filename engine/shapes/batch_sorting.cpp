#include "engine/shapes/batch_sorting.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "engine/host/row_loops.hpp"
#include "engine/shapes/locator.hpp"

namespace xferplan::detail {
namespace {

/// A piece this large is copied at full speed alone, and gains from a look at its pages.
constexpr std::size_t kLonePieceBytes = 32 * kMiB;

bool follows(const Copy& later, const Copy& earlier) {
  return address_of(later.dst) == address_of(earlier.dst) + earlier.bytes &&
         address_of(later.src) == address_of(earlier.src) + earlier.bytes;
}

class Sorter {
 public:
  Sorter(Driver& driver, std::size_t pieces, std::size_t table_bytes)
      : driver_(driver),
        expected_pieces_(pieces),
        most_stretches_(std::min(table_bytes / sizeof(Stretch), BatchCargo::kMostStretches)) {}

  void add(const Copy& piece, const Allocation& dst, const Allocation& src) {
    const std::size_t stretches = divide_up(piece.bytes, BatchCargo::kStretchBytes);
    if (piece.bytes >= kLonePieceBytes) {
      open(dst, src, 1)->add(piece);
      return;
    }
    if (&dst != last_dst_ || &src != last_src_) {
      current_ = &open_[{dst.space, dst.device, dst.context, src.space, src.device, src.context}];
      last_dst_ = &dst;
      last_src_ = &src;
    }
    if (*current_ == nullptr || (*current_)->stretches() + stretches > most_stretches_) {
      *current_ = open(dst, src, std::min(std::exchange(expected_pieces_, 0), most_stretches_));
    }
    (*current_)->add(piece);
  }

  [[nodiscard]] std::vector<std::unique_ptr<BatchCargo>> take() { return std::move(cargoes_); }

 private:
  using Kind = std::tuple<Space, int, const void*, Space, int, const void*>;

  BatchCargo* open(const Allocation& dst, const Allocation& src, std::size_t pieces) {
    return cargoes_.emplace_back(std::make_unique<BatchCargo>(driver_, Endpoints::between(dst, src), pieces))
        .get();
  }

  Driver& driver_;
  std::size_t expected_pieces_;  ///< For the first cargo, which is usually the only one.
  std::size_t most_stretches_;
  std::vector<std::unique_ptr<BatchCargo>> cargoes_;
  std::map<Kind, BatchCargo*> open_;
  BatchCargo** current_ = nullptr;
  const Allocation* last_dst_ = nullptr;
  const Allocation* last_src_ = nullptr;
};

const Allocation& checked(Locator& locator, const void* memory, std::size_t bytes, bool exactly,
                          const char* side, std::size_t index) {
  const Allocation& allocation = locator.find(memory, exactly);
  if (!is_sound_range(memory, bytes) || !is_within(allocation, memory, bytes)) [[unlikely]] {
    const std::string what = fmt::format("the {} of piece {}", side, index);
    check_range(memory, bytes, what.c_str());
    check_within(allocation, memory, bytes, what.c_str());
  }
  return allocation;
}

}  // namespace

std::vector<std::unique_ptr<BatchCargo>> sort_batch(Driver& driver, std::span<const Copy> copies,
                                                    std::size_t table_bytes) {
  Locator destinations(driver);
  Locator sources(driver);
  Sorter sorter(driver, copies.size(), table_bytes);
  Copy merged;
  const Allocation* merged_dst = nullptr;
  const Allocation* merged_src = nullptr;
  for (std::size_t index = 0; index < copies.size(); ++index) {
    const Copy& piece = copies[index];
    if (piece.bytes == 0) {
      continue;
    }
    const auto find = [&](bool exactly) {
      return std::pair{&checked(destinations, piece.dst, piece.bytes, exactly, "destination", index),
                       &checked(sources, piece.src, piece.bytes, exactly, "source", index)};
    };
    if (merged.bytes > 0 && follows(piece, merged) && find(false) == std::pair{merged_dst, merged_src}) {
      merged.bytes += piece.bytes;
      continue;
    }
    if (merged.bytes > 0) {
      sorter.add(merged, *merged_dst, *merged_src);
    }
    merged = piece;
    // CUDA refuses a copy that runs out of a registration, so where merging starts must be known for sure.
    std::tie(merged_dst, merged_src) = find(index + 1 < copies.size() && follows(copies[index + 1], piece));
  }
  if (merged.bytes > 0) {
    sorter.add(merged, *merged_dst, *merged_src);
  }
  return sorter.take();
}

}  // namespace xferplan::detail
