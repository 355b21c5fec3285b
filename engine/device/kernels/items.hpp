#pragma once

// What one GPU thread does. It is plain C++17, so that tests run the very same code on the host.
// `Access` has load<T>(address) and store(address, value), for naturally aligned addresses.

#include "engine/device/kernels/jobs.hpp"

#ifdef __CUDACC__
#define XFERPLAN_ON_GPU __device__ __forceinline__
#else
#define XFERPLAN_ON_GPU inline
#endif

namespace xferplan::detail {

struct alignas(kCellBytes) Cell {
  std::uint64_t low;
  std::uint64_t high;
};

template <typename Access>
XFERPLAN_ON_GPU void copy_unit(const Access& memory, std::uintptr_t dst, std::uintptr_t src,
                               std::size_t unit) {
  switch (unit) {
    case 1:
      return memory.store(dst, memory.template load<std::uint8_t>(src));
    case 2:
      return memory.store(dst, memory.template load<std::uint16_t>(src));
    case 4:
      return memory.store(dst, memory.template load<std::uint32_t>(src));
    case 8:
      return memory.store(dst, memory.template load<std::uint64_t>(src));
    default:
      return memory.store(dst, memory.template load<Cell>(src));
  }
}

/// The 16 bytes that start `skew` bytes into two neighbouring cells.
XFERPLAN_ON_GPU Cell shifted(Cell first, Cell second, std::size_t skew) {
  if (skew >= 8) {
    first = {first.high, second.low};
    second.low = second.high;
  }
  const std::size_t bits = skew % 8 * 8;
  return bits == 0 ? first
                   : Cell{first.low >> bits | first.high << (64 - bits),
                          first.high >> bits | second.low << (64 - bits)};
}

/// Copies the part of a run's columns [begin, end) that lies in one cell. It touches no other column.
template <typename Access>
XFERPLAN_ON_GPU void copy_cell(const Access& memory, std::uintptr_t dst, std::uintptr_t src,
                               std::size_t begin, std::size_t end, std::size_t cell) {
  const std::size_t lead = dst % kCellBytes;
  std::size_t from = cell * kCellBytes > begin + lead ? cell * kCellBytes - lead : begin;
  const std::size_t to = (cell + 1) * kCellBytes < end + lead ? (cell + 1) * kCellBytes - lead : end;
  const std::size_t skew = (src + from) % kCellBytes;
  if (to == from + kCellBytes && skew != 0 && from >= begin + skew && to + kCellBytes <= end + skew) {
    const std::uintptr_t aligned = src + from - skew;
    memory.store(dst + from, shifted(memory.template load<Cell>(aligned),
                                     memory.template load<Cell>(aligned + kCellBytes), skew));
    return;
  }
  while (from < to) {
    const std::size_t bits = (dst + from) | (src + from) | kCellBytes;
    std::size_t unit = bits & -bits;
    while (unit > to - from) {
      unit /= 2;
    }
    copy_unit(memory, dst + from, src + from, unit);
    from += unit;
  }
}

/// `Index` must fit every item's number. A GPU divides 32-bit numbers several times faster.
template <typename Index, typename Access>
XFERPLAN_ON_GPU void copy_item(const Access& memory, const StridedJob& job, const ItemRange& range,
                               Index item) {
  const Index run = item / static_cast<Index>(job.items_in_run);
  const std::size_t within = item - run * static_cast<Index>(job.items_in_run);
  std::uintptr_t dst = job.shape.dst;
  std::uintptr_t src = job.shape.src;
  Index rest = run;
  for (unsigned axis = 0; axis < job.shape.rank; ++axis) {
    const Dimension dimension = job.shape.axes[axis];
    const bool carries = axis + 1 < job.shape.rank && rest >= dimension.count;
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): no dimension of a canonical shape is empty.
    const Index outer = carries ? rest / static_cast<Index>(dimension.count) : 0;
    const std::size_t index = rest - outer * dimension.count;
    dst = stepped(dst, dimension.dst_stride, index);
    src = stepped(src, dimension.src_stride, index);
    rest = outer;
  }
  if (job.unit != 0) {
    copy_unit(memory, dst + within * job.unit, src + within * job.unit, job.unit);
  } else {
    copy_cell(memory, dst, src, run == range.first_run ? range.first_column : 0,
              run == range.last_run ? range.end_column : job.shape.width, within);
  }
}

/// One of `threads` threads' share of the job.
template <typename Access>
XFERPLAN_ON_GPU void copy_items(const Access& memory, const StridedJob& job, const ItemRange& range,
                                std::size_t thread, std::size_t threads) {
  const bool narrow = (range.end_item | job.items_in_run) >> 32U == 0;
  for (std::size_t item = range.first_item + thread; item < range.end_item; item += threads) {
    narrow ? copy_item(memory, job, range, static_cast<std::uint32_t>(item))
           : copy_item(memory, job, range, item);
  }
}

template <typename Access>
XFERPLAN_ON_GPU void copy_items(const Access& memory, const StridedJob& job, std::size_t thread,
                                std::size_t threads) {
  copy_items(memory, job, job.range, thread, threads);
}

/// Threads left over after the last whole team do nothing.
template <typename Access>
XFERPLAN_ON_GPU void copy_items(const Access& memory, const BatchJob& job, std::size_t thread,
                                std::size_t threads) {
  const std::size_t team_threads = job.team_threads < threads ? job.team_threads : threads;
  const std::size_t teams = threads / team_threads;
  const std::size_t team = thread / team_threads;
  for (std::size_t index = team; team < teams && index < job.entries; index += teams) {
    auto entry = memory.template load<TableEntry>(job.table + index * sizeof(TableEntry));
    std::size_t begin = 0;
    std::size_t end = entry.bytes;
    if (job.staged) {
      const std::uintptr_t in_chunk = job.chunk + entry.offset - job.begin;
      entry.dst = job.packed_side == Side::dst ? in_chunk : entry.dst;
      entry.src = job.packed_side == Side::src ? in_chunk : entry.src;
      begin = job.begin > entry.offset ? job.begin - entry.offset : 0;
      end = job.end < entry.offset + end ? job.end - entry.offset : end;
    }
    for (std::size_t cell = begin / kCellBytes + thread % team_threads;
         cell * kCellBytes < end + entry.dst % kCellBytes; cell += team_threads) {
      copy_cell(memory, entry.dst, entry.src, begin, end, cell);
    }
  }
}

}  // namespace xferplan::detail
