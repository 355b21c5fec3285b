#pragma once

// The kernels' arguments. Device code includes this file, so it keeps to C++17.

#include <cstddef>
#include <cstdint>

#include "planner/shape/strided.hpp"

namespace xferplan::detail {

/// The widest access of one GPU thread. A cell is that many aligned bytes of the destination.
inline constexpr std::size_t kCellBytes = 16;
inline constexpr std::size_t kWarpThreads = 32;

/// Bytes [first, first + bytes) of a shape's packed order, divided into items that one thread copies each.
struct StridedJob {
  /// The shape's addresses are the GPU's. `bytes` is not 0.
  StridedJob(const Strided& whole, std::size_t first, std::size_t bytes, bool over_link);

  Strided shape;
  bool crosses_link;
  /// The bytes in an item, or 0 if an item is a cell.
  std::size_t unit;
  std::size_t items_in_run;
  std::size_t first_item;
  std::size_t end_item;
  /// The range begins and ends within these runs, at these columns.
  std::size_t first_run;
  std::size_t first_column;
  std::size_t last_run;
  std::size_t end_column;
};

/// A piece of a batch, or part of one, in a table in pinned memory. One team of threads copies it.
struct TableEntry {
  std::uintptr_t dst = 0;
  std::uintptr_t src = 0;
  std::uint32_t offset = 0;  ///< In a staged batch's packed bytes.
  std::uint16_t bytes = 0;
  bool continues = false;  ///< Whether it continues the previous entry's piece.
};

/// Threads for each entry. A thread has one cell in flight at a time, so a few long entries need large teams.
[[nodiscard]] std::size_t team_threads_for(std::size_t entries, std::size_t bytes);

struct BatchJob {
  std::uintptr_t table = 0;  ///< The GPU's address of the first entry.
  std::size_t entries = 0;
  std::size_t team_threads = kWarpThreads;
  bool crosses_link = false;

  /// If set, each entry's `packed_side` is at its `offset` in the packed bytes, not at the table's address.
  /// Only packed bytes [begin, end) are copied, and they are stored at `chunk`.
  bool staged = false;
  Side packed_side = Side::src;
  std::uintptr_t chunk = 0;
  std::size_t begin = 0;
  std::size_t end = 0;
};

}  // namespace xferplan::detail
