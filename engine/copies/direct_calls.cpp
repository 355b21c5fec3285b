#include "engine/copies/direct_calls.hpp"

#include <algorithm>
#include <numeric>

#include "base/address.hpp"

namespace xferplan::detail {
namespace {

std::size_t extent_bytes(const Box& box, Side side) {
  return Strided{.width = box.width, .rank = 2, .axes = {box.rows, box.layers}}.extent(side).bytes;
}

/// The box cut in two across its outermost axis.
std::array<Box, 2> halves_of(const Box& box) {
  Dimension Box::* const axis = box.layers.count > 1 ? &Box::layers : &Box::rows;
  const std::size_t count = (box.*axis).count / 2;
  auto [first, second] = std::array{box, box};
  (first.*axis).count = count;
  (second.*axis).count -= count;
  second.dst = at_address(stepped(address_of(box.dst), (box.*axis).dst_stride, count));
  second.src = at_address(stepped(address_of(box.src), (box.*axis).src_stride, count));
  return {first, second};
}

}  // namespace

DirectCalls::DirectCalls(Driver& driver, const Endpoints& ends, StreamHandle stream)
    : driver_(driver),
      stream_(stream),
      peers_(ends.needs_peer_calls() ? std::optional(Peers{ends.dst.device, ends.src.device}) : std::nullopt),
      unpinned_dst_(ends.dst.space == Space::unregistered),
      unpinned_src_(ends.src.space == Space::unregistered),
      uses_host_(ends.direction != Direction::device) {}

std::size_t DirectCalls::before_registration_ends(const void* memory, std::size_t bytes, Side side) const {
  const Allocation first = driver_.locate(memory);
  if (is_within(first, memory, bytes) ||
      locate_range(driver_, {memory, bytes, side}).space != Space::unregistered) {
    return bytes;
  }
  return first.base + first.bytes - address_of(memory);
}

void DirectCalls::queue(const Copy& copy) const {
  if (peers_) {
    driver_.queue_peer_box({copy.dst, copy.src, copy.bytes, {}, {}}, *peers_, stream_);
    return;
  }
  for (std::size_t done = 0; done < copy.bytes;) {
    std::byte* const dst = at_address(address_of(copy.dst) + done);
    const std::byte* const src = at_address(address_of(copy.src) + done);
    const std::size_t rest = copy.bytes - done;
    try {
      driver_.queue_copy(dst, src, rest, stream_);
      return;
    } catch (const Error& error) {
      const std::size_t part = may_need_splitting(error)
                                   ? std::min(before_registration_ends(dst, rest, Side::dst),
                                              before_registration_ends(src, rest, Side::src))
                                   : rest;
      if (part == rest) {
        throw;
      }
      driver_.queue_copy(dst, src, part, stream_);
      done += part;
    }
  }
}

void DirectCalls::queue(const Box& box) const {
  if (box.rows.count == 1 && box.layers.count == 1) {
    queue(Copy{box.dst, box.src, box.width});
    return;
  }
  try {
    peers_ ? driver_.queue_peer_box(box, *peers_, stream_) : driver_.queue_box(box, stream_);
  } catch (const Error& error) {
    const auto leaves_registration = [&](const void* memory, Side side) {
      return before_registration_ends(memory, extent_bytes(box, side), side) < extent_bytes(box, side);
    };
    if (!may_need_splitting(error) ||
        !(leaves_registration(box.dst, Side::dst) || leaves_registration(box.src, Side::src))) {
      throw;
    }
    for (const Box& half : halves_of(box)) {
      queue(half);
    }
  }
}

bool DirectCalls::suits_batch_call(std::span<const Copy> pieces) const {
  const Capabilities& can = driver_.capabilities();
  // A batch may classify registered memory as unpinned, so the limit applies to all host memory.
  if (peers_ || (uses_host_ && !can.batches_registered_memory)) {
    return false;
  }
  if (!unpinned_dst_ && !unpinned_src_) {
    return true;
  }
  // From a GPU into unpinned memory, the batch call takes four times as long for a piece as a call of its
  // own.
  return unpinned_src_ && pieces.size() <= can.most_unpinned_batch_pieces &&
         std::transform_reduce(pieces.begin(), pieces.end(), std::size_t{0}, std::plus(),
                               [](const Copy& piece) { return piece.bytes; }) <=
             can.most_unpinned_batch_bytes;
}

void DirectCalls::queue_singly(std::span<const Copy> pieces) const {
  for (const Copy& piece : pieces) {
    queue(piece);
  }
}

void DirectCalls::queue(std::span<const Copy> pieces) const {
  if (!suits_batch_call(pieces)) {
    queue_singly(pieces);
    return;
  }
  const std::size_t most = driver_.capabilities().most_batch_pieces;
  for (std::size_t first = 0; first < pieces.size(); first += most) {
    const std::span<const Copy> some = pieces.subspan(first, std::min(most, pieces.size() - first));
    try {
      driver_.queue_batch(some, stream_);
    } catch (const Error& error) {
      if (!may_need_splitting(error)) {
        throw;
      }
      queue_singly(some);
    }
  }
}

}  // namespace xferplan::detail
