#include "engine/copies/batch.hpp"

#include <algorithm>
#include <utility>

#include "engine/copies/locator.hpp"
#include "engine/copies/shaped_sides.hpp"
#include "engine/host/page_probe.hpp"
#include "engine/host/row_loops.hpp"
#include "planner/shape/packing.hpp"

namespace xferplan::detail {
namespace {

using Table = std::span<const TableEntry>;

/// The first packed offset from `offset` on with the same 16-byte alignment as the piece has on the device.
std::size_t packed_offset(std::size_t offset, std::uintptr_t on_device) {
  return offset + (on_device - offset) % kCellBytes;
}

std::size_t end_of(const TableEntry& entry) { return std::size_t{entry.offset} + entry.bytes; }

/// The entries that overlap packed bytes [begin, end).
Table within(Table table, std::size_t begin, std::size_t end) {
  const auto first = std::partition_point(table.begin(), table.end(),
                                          [&](const TableEntry& it) { return end_of(it) <= begin; });
  return {first,
          std::partition_point(first, table.end(), [&](const TableEntry& it) { return it.offset < end; })};
}

/// The part of an entry within packed bytes [begin, end), which are stored at `chunk`.
Copy clipped(const TableEntry& entry, std::size_t begin, std::size_t end, Side packed_side,
             std::uintptr_t chunk) {
  const std::size_t from = std::max<std::size_t>(begin, entry.offset);
  const std::uintptr_t in_chunk = chunk + from - begin;
  return {at_address(packed_side == Side::dst ? in_chunk : entry.dst + from - entry.offset),
          at_address(packed_side == Side::src ? in_chunk : entry.src + from - entry.offset),
          std::min(end, end_of(entry)) - from};
}

class BatchHost final : public ShapedHost {
 public:
  BatchHost(const Plan& plan, Table table)
      : ShapedHost(plan, end_of(table.back()), plan.bytes / table.size(), kMaxRequestBytes),
        table_(table),
        packed_side_(other(host_side_of(plan.direction))),
        ahead_(std::min<std::size_t>(divide_up(2 * kKiB, plan.bytes / table.size()), 16)) {}

 private:
  void move_runs(std::size_t offset, std::size_t bytes, std::byte* packed,
                 CopyLoop copy_long) const override {
    for (const TableEntry& entry : within(table_, offset, offset + bytes)) {
      if (std::cmp_greater_equal(&table_.back() - &entry, ahead_)) {
        const TableEntry& soon = *(&entry + ahead_);
        packed_side_ == Side::dst ? prefetch_run(soon.src, soon.bytes)
                                  : prefetch_destination(soon.dst, soon.bytes);
      }
      const Copy part = clipped(entry, offset, offset + bytes, packed_side_, address_of(packed));
      (part.bytes < kLongRunBytes ? copy_cached : copy_long)(
          static_cast<std::byte*>(part.dst), static_cast<const std::byte*>(part.src), part.bytes);
    }
  }

  Table table_;
  Side packed_side_;
  std::size_t ahead_;
};

class BatchDevice final : public ShapedDevice {
 public:
  BatchDevice(Driver& driver, const Plan& plan, const AuxBuffers& aux, Table table)
      : ShapedDevice(driver, plan, aux),
        table_(table),
        memory_(aux.table),
        packed_side_(host_side_of(plan.direction)) {}

 private:
  void queue_copies(std::size_t offset, std::size_t bytes, std::uintptr_t chunk,
                    StreamHandle stream) override {
    std::vector<Copy> copies;
    for (const TableEntry& entry : within(table_, offset, offset + bytes)) {
      const Copy part = clipped(entry, offset, offset + bytes, packed_side_, chunk);
      if (entry.continues && !copies.empty()) {
        copies.back().bytes += part.bytes;
      } else {
        copies.push_back(part);
      }
    }
    DirectCalls(driver(), stream).queue(copies);
  }

  void queue_kernel(std::size_t offset, std::size_t bytes, DeviceAddress chunk, bool /*over_link*/,
                    StreamHandle stream) override {
    if (const Table part = within(table_, offset, offset + bytes); !part.empty()) {
      driver().queue_kernel(
          BatchJob{.table = memory_.device + address_of(part.data()) - address_of(table_.data()),
                   .entries = part.size(),
                   .team_threads = team_threads_for(part.size(), bytes),
                   .crosses_link = true,
                   .staged = true,
                   .packed_side = packed_side_,
                   .chunk = chunk,
                   .begin = offset,
                   .end = offset + bytes},
          stream);
    }
  }

  void queue_polling(const PollingJob& job, StreamHandle stream) override {
    // Searching the table would take the kernel many trips over the link.
    const Block index = memory_.at(table_.size_bytes());
    for (std::size_t slice = 0; slice < job.slices; ++slice) {
      const Table part = within(table_, slice * job.slice_bytes, (slice + 1) * job.slice_bytes);
      new (index.host + slice * sizeof(SliceEntries)) SliceEntries{
          static_cast<std::uint32_t>(part.data() - table_.data()), static_cast<std::uint32_t>(part.size())};
    }
    driver().queue_polling(job,
                           BatchJob{.table = memory_.device,
                                    .staged = true,
                                    .packed_side = packed_side_,
                                    .slice_entries = index.device},
                           stream);
  }

  Table table_;
  Block memory_;  ///< Holds the table.
  Side packed_side_;
};

}  // namespace

void BatchDescriptor::add_all(std::span<const Copy> pieces, bool last) {
  if (last && own_pieces_.empty() && (pieces_.empty() || pieces.data() == pieces_.data() + pieces_.size())) {
    pieces_ = {pieces.data() - pieces_.size(), pieces_.size() + pieces.size()};
  } else {
    if (own_pieces_.empty()) {
      own_pieces_.assign(pieces_.begin(), pieces_.end());
    }
    own_pieces_.insert(own_pieces_.end(), pieces.begin(), pieces.end());
    pieces_ = own_pieces_;
  }
  const bool up = ends().direction == Direction::up;
  std::size_t offset = bytes_ + sizes_.padding_bytes;
  std::uintptr_t bits = sizes_.alignment;
  // Handles consecutive pieces of one size together, which keeps the sums in registers.
  for (auto piece = pieces.begin(); piece != pieces.end();) {
    const auto first = piece;
    const std::size_t bytes = first->bytes;
    for (; piece != pieces.end() && piece->bytes == bytes; ++piece) {
      offset = packed_offset(offset, address_of(up ? piece->dst : piece->src)) + bytes;
      bits |= address_of(piece->dst) | address_of(piece->src) | bytes;
    }
    const auto count = static_cast<std::size_t>(piece - first);
    sizes_.add(bytes, count);
    bytes_ += count * bytes;
    entries_ += count * divide_up(bytes, kEntryBytes);
  }
  sizes_.padding_bytes = offset - bytes_;
  sizes_.alignment = alignment_of(bits);
}

void BatchDescriptor::join(const BatchDescriptor& part) {
  add_all(part.pieces_, false);
  parts_.push_back(&part);
}

Task BatchDescriptor::task() const {
  Task task(Request{.bytes = bytes_, .direction = ends().direction, .memory = ends().memory});
  task.form = Form::batch;
  task.batch = sizes_;
  return task;
}

HostRanges BatchDescriptor::large_host_ranges() const {
  // A batch's sources count as ordinary pages. Short pieces have one entry each.
  if (ends().direction != Direction::down || entries_ == pieces_.size()) {
    return {};
  }
  HostRanges ranges;
  std::size_t bytes = 0;
  for (const Copy& piece : pieces_) {
    if (piece.bytes >= kProbeFromBytes) {
      ranges.emplace_back(static_cast<std::byte*>(piece.dst), piece.bytes);
      bytes += piece.bytes;
    }
  }
  return bytes > bytes_ / 2 ? ranges : HostRanges{};
}

void BatchDescriptor::queue_directly(StreamHandle stream) const {
  if (parts_.empty()) {
    DirectCalls(driver(), ends(), stream).queue(pieces_);
    return;
  }
  std::vector<Copy> in_shared_calls;
  for (const BatchDescriptor* part : parts_) {
    if (part->is_unpinned() || part->ends().needs_peer_calls()) {
      part->queue_directly(stream);
    } else {
      in_shared_calls.insert(in_shared_calls.end(), part->pieces_.begin(), part->pieces_.end());
    }
  }
  DirectCalls(driver(), stream).queue(in_shared_calls);
}

template <typename Reach>
Table BatchDescriptor::tabulate(const Block& table, Reach reach) const {
  auto* const first = reinterpret_cast<TableEntry*>(table.host);
  TableEntry* next = first;
  const bool up = ends().direction == Direction::up;
  std::size_t offset = 0;
  for (const Copy& piece : pieces_) {
    const auto [dst, src] = reach(piece);
    offset = packed_offset(offset, up ? dst : src);
    for (std::size_t done = 0; done < piece.bytes; done += kEntryBytes) {
      *next++ = {dst + done, src + done, static_cast<std::uint32_t>(offset + done),
                 static_cast<std::uint16_t>(std::min(kEntryBytes, piece.bytes - done)), done > 0};
    }
    offset += piece.bytes;
  }
  return {first, next};
}

void BatchDescriptor::queue_kernel(const AuxBuffers& aux, StreamHandle stream) const {
  const Direction direction = ends().direction;
  Locator locator(driver());
  const Table table = tabulate(aux.table, [&](const Copy& piece) {
    return std::pair{direction == Direction::down ? locator.map(piece.dst) : address_of(piece.dst),
                     direction == Direction::up ? locator.map(piece.src) : address_of(piece.src)};
  });
  driver().queue_kernel(BatchJob{.table = aux.table.device,
                                 .entries = table.size(),
                                 .team_threads = team_threads_for(table.size(), bytes_),
                                 .crosses_link = crosses_link(direction)},
                        stream);
}

Sides BatchDescriptor::sides(const Plan& plan, const AuxBuffers& aux) const {
  const Table table = tabulate(
      aux.table, [](const Copy& piece) { return std::pair{address_of(piece.dst), address_of(piece.src)}; });
  return {std::make_unique<BatchHost>(plan, table),
          std::make_unique<BatchDevice>(driver(), plan, aux, table)};
}

}  // namespace xferplan::detail
