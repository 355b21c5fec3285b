#include "engine/copies/batch_sorting.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "engine/copies/locator.hpp"
#include "engine/host/row_loops.hpp"

namespace xferplan::detail {
namespace {

/// A piece this large gets its own plan: it reaches full speed alone, and its pages are worth probing.
constexpr std::size_t kLonePieceBytes = 32 * kMiB;

bool follows(const Copy& later, const Copy& earlier) {
  return address_of(later.dst) == address_of(earlier.dst) + earlier.bytes &&
         address_of(later.src) == address_of(earlier.src) + earlier.bytes;
}

class Sorter {
 public:
  Sorter(Driver& driver, std::size_t table_bytes)
      : driver_(driver),
        most_entries_(std::min(table_bytes / sizeof(TableEntry), BatchDescriptor::kMostEntries)) {}

  void add(const Copy& piece, bool lasts, const Allocation& dst, const Allocation& src) {
    const std::size_t entries = divide_up(piece.bytes, BatchDescriptor::kEntryBytes);
    if (piece.bytes >= kLonePieceBytes) {
      open(dst, src)->add_all({&piece, 1}, lasts);
      return;
    }
    if (&dst != last_dst_ || &src != last_src_) {
      turn_to(dst, src);
    }
    if (*current_ == nullptr || (*current_)->entries() + entries > most_entries_) {
      *current_ = open(dst, src);
    }
    (*current_)->add_all({&piece, 1}, lasts);
  }

  /// Adds at most room() pieces of one entry each to the descriptor that took the last piece, which must have
  /// been below kLonePieceBytes.
  void add_like_last(std::span<const Copy> pieces) {
    if (!pieces.empty()) {
      (*current_)->add_all(pieces, true);
    }
  }
  [[nodiscard]] std::size_t room() const {
    return most_entries_ - std::min(most_entries_, (*current_)->entries());
  }

  [[nodiscard]] std::vector<std::unique_ptr<BatchDescriptor>> take() { return std::move(descriptors_); }

 private:
  using Kind = std::tuple<Space, int, const void*, bool, bool, bool>;

  static Kind kind_of(const Allocation& it) {
    return {it.space, it.device, it.context, it.cpu_access, it.kernel_access, it.read_only};
  }

  void turn_to(const Allocation& dst, const Allocation& src) {
    current_ = &open_[{kind_of(dst), kind_of(src)}];
    last_dst_ = &dst;
    last_src_ = &src;
  }

  BatchDescriptor* open(const Allocation& dst, const Allocation& src) {
    return descriptors_.emplace_back(std::make_unique<BatchDescriptor>(driver_, Endpoints::between(dst, src)))
        .get();
  }

  Driver& driver_;

  std::size_t most_entries_;
  std::vector<std::unique_ptr<BatchDescriptor>> descriptors_;
  std::map<std::pair<Kind, Kind>, BatchDescriptor*> open_;
  BatchDescriptor** current_ = nullptr;
  const Allocation* last_dst_ = nullptr;
  const Allocation* last_src_ = nullptr;
};

/// For a piece that is not within one allocation: either it continues into an adjacent one, or this throws.
[[gnu::cold]] const Allocation& locate_slowly(Locator& locator, const Range& range, std::size_t index) {
  const std::string what =
      fmt::format("the {} of piece {}", range.side == Side::dst ? "destination" : "source", index);
  check_range(range.pointer, range.bytes, what.c_str());
  return locator.find_range(range, what.c_str());
}

const Allocation& checked(Locator& locator, const void* memory, std::size_t bytes, bool exactly, Side side,
                          std::size_t index) {
  const Allocation& allocation = locator.find(memory, exactly);
  const bool is_plain = allocation.space != Space::unmapped && is_sound_range(memory, bytes) &&
                        is_within(allocation, memory, bytes);
  return is_plain ? allocation : locate_slowly(locator, {memory, bytes, side}, index);
}

struct Known {
  const Locator* locator;
  const Allocation* allocation;
};

/// How many leading pieces are short, cannot merge, and lie in the same allocations as the previous piece.
/// Most batches are uniform, and this loop takes a third of the general loop's time.
std::size_t count_alike(std::span<const Copy> pieces, std::size_t most, Known dst, Known src) {
  std::size_t count = 0;
  for (; count < most && count + 1 < pieces.size(); ++count) {
    const Copy& piece = pieces[count];
    if (piece.bytes - 1 >= BatchDescriptor::kEntryBytes || follows(pieces[count + 1], piece) ||
        !dst.locator->is_known_in(*dst.allocation, piece.dst, piece.bytes) ||
        !src.locator->is_known_in(*src.allocation, piece.src, piece.bytes)) {
      break;
    }
  }
  return count;
}

}  // namespace

std::vector<std::unique_ptr<BatchDescriptor>> sort_batch(Driver& driver, std::span<const Copy> copies,
                                                         std::size_t table_bytes) {
  Locator destinations(driver);
  Locator sources(driver);
  Sorter sorter(driver, table_bytes);
  for (std::size_t index = 0; index < copies.size(); ++index) {
    const Copy& piece = copies[index];
    if (piece.bytes == 0) {
      continue;
    }
    const auto is_followed = [&](const Copy& run) {
      return index + 1 < copies.size() && follows(copies[index + 1], run);
    };
    // CUDA refuses a copy that crosses the end of a registration, so merging needs the exact allocation.
    const bool may_merge = is_followed(piece);
    const Allocation& dst = checked(destinations, piece.dst, piece.bytes, may_merge, Side::dst, index);
    const Allocation& src = checked(sources, piece.src, piece.bytes, may_merge, Side::src, index);
    if (!may_merge) {
      sorter.add(piece, true, dst, src);
      if (piece.bytes < kLonePieceBytes) {
        const std::span<const Copy> rest = copies.subspan(index + 1);
        const std::size_t alike = count_alike(rest, sorter.room(), {&destinations, &dst}, {&sources, &src});
        sorter.add_like_last(rest.first(alike));
        index += alike;
      }
      continue;
    }
    Copy merged = piece;
    for (; is_followed(merged); merged.bytes += copies[++index].bytes) {
      const Copy& next = copies[index + 1];
      if (next.bytes > 0 &&
          (&checked(destinations, next.dst, next.bytes, false, Side::dst, index + 1) != &dst ||
           &checked(sources, next.src, next.bytes, false, Side::src, index + 1) != &src)) {
        break;
      }
    }
    sorter.add(merged, false, dst, src);
  }
  return sorter.take();
}

}  // namespace xferplan::detail
