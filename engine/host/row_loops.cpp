#include "engine/host/row_loops.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/units.hpp"

namespace xferplan::detail {
namespace {

constexpr std::size_t kLineBytes = 64;
/// Enough misses in flight to hide the memory's latency.
constexpr std::size_t kLinesAhead = 32;

/// Rows of Part to 2 * Part - 1 bytes, as one move of a fixed size or two that overlap.
template <std::size_t Part, bool Exact>
void copy_short_rows(const Line& line) {
  const auto [count, dst_stride, src_stride] = line.rows;
  const std::size_t tail = line.width - Part;
  const bool apart = std::max(magnitude(dst_stride), magnitude(src_stride)) > kLineBytes;
  constexpr std::size_t kAhead = kLinesAhead / divide_up(Part, kLineBytes);
  std::uintptr_t dst = line.dst;
  std::uintptr_t src = line.src;
  for (std::size_t left = count; left > 0; --left) {
    if (apart && left > kAhead) {
      for (std::size_t offset = 0; offset < Part + (Exact ? 0 : tail); offset += kLineBytes) {
        __builtin_prefetch(at_address(stepped(src, src_stride, kAhead) + offset));
        __builtin_prefetch(at_address(stepped(dst, dst_stride, kAhead) + offset), 1);
      }
    }
    std::memcpy(at_address(dst), at_address(src), Part);
    if constexpr (!Exact) {
      std::memcpy(at_address(dst + tail), at_address(src + tail), Part);
    }
    dst = stepped(dst, dst_stride, 1);
    src = stepped(src, src_stride, 1);
  }
}

template <std::size_t... Shifts>
constexpr auto short_row_loops(std::index_sequence<Shifts...> /*shifts*/) {
  return std::array{std::array{copy_short_rows<1U << Shifts, false>, copy_short_rows<1U << Shifts, true>}...};
}

/// Indexed by the width's highest bit, then by whether the width is a power of two.
constexpr auto kShortRowLoops = short_row_loops(std::make_index_sequence<std::countr_zero(kLongRunBytes)>());

void copy_row_by_row(const Line& line, CopyLoop copy_long) {
  const bool is_long = line.width >= kLongRunBytes;
  // Each row may miss the TLB too, so look twice as far ahead as the loops for short rows do.
  const std::size_t ahead = std::min(divide_up(2 * kLinesAhead * kLineBytes, line.width), kLinesAhead);
  for (std::size_t row = 0, fetched = 0; row < line.rows.count; ++row) {
    for (; fetched < std::min(row + 1 + ahead, line.rows.count); ++fetched) {
      prefetch_run(line.src_of(fetched), line.width);
      if (is_long || line.dst_rows != nullptr) {
        prefetch_destination(line.dst_of(fetched), line.width);
      }
    }
    (is_long ? copy_long : copy_cached)(at_address(line.dst_of(row)), at_address(line.src_of(row)),
                                        line.width);
  }
}

}  // namespace

void prefetch_run(std::uintptr_t address, std::size_t bytes) {
  for (std::size_t offset = 0; offset < std::min(bytes, kSmallestPageBytes); offset += kLineBytes) {
    __builtin_prefetch(at_address(address + offset), 0, 2);
  }
}

void prefetch_destination(std::uintptr_t address, std::size_t bytes) {
  if (bytes < kLongRunBytes) {
    prefetch_run(address, bytes);
    return;
  }
  // Whole cache lines get non-temporal stores, which need no prefetch. A partial line gets ordinary stores,
  // which stall until it has been read.
  for (const std::uintptr_t end : {address, address + bytes}) {
    if (end % kLineBytes != 0) {
      __builtin_prefetch(at_address(end), 1);
    }
  }
}

void copy_line(const Line& line, CopyLoop copy_long) {
  if (line.is_indexed() || line.width >= kLongRunBytes) {
    copy_row_by_row(line, copy_long);
  } else {
    kShortRowLoops[std::bit_width(line.width) - 1][std::has_single_bit(line.width) ? 1 : 0](line);
  }
}

}  // namespace xferplan::detail
