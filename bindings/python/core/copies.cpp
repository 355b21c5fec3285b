#include "bindings/python/core/copies.hpp"

#include <algorithm>
#include <exception>
#include <xferplan/copy_shapes.hpp>

#include "bindings/python/core/without_gil.hpp"

namespace xferplan::python {
namespace {

/// The copies that run in one stream.
struct Leg {
  GpuStream home;
  Moves moves = {};
  /// The sources' streams, where they differ from `gpu_stream`.
  std::vector<GpuStream> guests = {};
};

/// A copy runs in its destination's stream, or else in its source's.
std::vector<Leg> legs_of(const Pairs& pairs) {
  std::vector<Leg> legs;
  for (const auto& [dst, src] : pairs) {
    const std::optional<GpuStream> home = dst->home ? dst->home : src->home;
    if (!home || dst->layout.bytes() == 0) {
      continue;
    }
    auto leg = std::ranges::find(legs, *home, &Leg::home);
    if (leg == legs.end()) {
      leg = legs.insert(leg, {*home});
    }
    leg->moves.add(dst->layout, src->layout);
    if (src->home && src->home != home && std::ranges::count(leg->guests, *src->home) == 0) {
      leg->guests.push_back(*src->home);
    }
  }
  return legs;
}

std::vector<GpuStream> streams_of(const Pairs& pairs) {
  std::vector<GpuStream> streams;
  for (const auto& [dst, src] : pairs) {
    for (const View* view : {dst, src}) {
      if (view->home && std::ranges::count(streams, *view->home) == 0) {
        streams.push_back(*view->home);
      }
    }
  }
  return streams;
}

/// Calls `move` on the group's GPU, after making its stream wait for the pending work on its sources.
void run(const Leg& leg, const std::function<void(const Moves&, Stream)>& move) {
  for (const GpuStream& guest : leg.guests) {
    gpu::order(leg.home, guest);
  }
  gpu::use(leg.home.device, [&] { move(leg.moves, leg.home.stream); });
}

void move_now(const Moves& moves, Stream stream) {
  if (moves.blocks.size() == 1) {
    plan_and_copy(moves.blocks[0].dst, moves.blocks[0].src, moves.blocks[0].bytes, stream);
  } else {
    plan_and_copy_batch(moves.blocks, stream);
  }
  for (const StridedCopy& array : moves.strided) {
    plan_and_copy_strided(array.dst, array.src, array.element_bytes, array.dimensions, stream);
  }
}

void queue(const Moves& moves, Stream stream, std::vector<Transfer>& transfers) {
  transfers.push_back(plan_and_copy_batch_async(moves.blocks, stream));
  for (const StridedCopy& array : moves.strided) {
    transfers.push_back(
        plan_and_copy_strided_async(array.dst, array.src, array.element_bytes, array.dimensions, stream));
  }
}

std::exception_ptr first_error_of(std::span<const Transfer> transfers) {
  const WithoutGil unlocked;
  std::exception_ptr first;
  for (const Transfer& transfer : transfers) {
    try {
      transfer.wait();
    } catch (const std::exception&) {
      first = first ? first : std::current_exception();
    }
  }
  return first;
}

}  // namespace

void copy_now(const Pairs& pairs) {
  const std::vector<Leg> legs = legs_of(pairs);
  const WithoutGil unlocked;
  refuse_if_captured(pairs);
  for (const Leg& leg : legs) {
    run(leg, [&](const Moves& moves, Stream stream) {
      move_now(moves, stream);
      // CUDA's own call may return before the copy has ended.
      gpu::synchronize(leg.home);
    });
  }
}

bool is_captured(const Pairs& pairs) { return std::ranges::any_of(streams_of(pairs), gpu::is_capturing); }

void refuse_if_captured(const Pairs& pairs) {
  std::ranges::for_each(streams_of(pairs), gpu::refuse_if_capturing);
}

void await_turn(const Pairs& pairs) {
  refuse_if_captured(pairs);
  std::ranges::for_each(streams_of(pairs), gpu::await_turn);
}

std::shared_ptr<Flight> Flight::start(const Pairs& pairs) {
  auto flight = std::make_shared<Flight>();
  for (const auto& [dst, src] : pairs) {
    flight->owners_.insert(flight->owners_.end(), {dst->owner, src->owner});
  }
  const std::vector<Leg> legs = legs_of(pairs);
  const WithoutGil unlocked;
  if (std::ranges::any_of(legs, [](const Leg& leg) { return !leg.guests.empty(); })) {
    refuse_if_captured(pairs);
  }
  for (const Leg& leg : legs) {
    flight->streams_.push_back(leg.home);
    run(leg, [&](const Moves& moves, Stream stream) { queue(moves, stream, flight->transfers_); });
    for (const GpuStream& guest : leg.guests) {
      gpu::order(guest, leg.home);
    }
  }
  return flight;
}

Flight::~Flight() {
  if (!owners_.empty()) {
    first_error_of(transfers());
  }
}

std::span<const Transfer> Flight::transfers() const {
  return std::span(transfers_).first(getpid() == process_ ? transfers_.size() : 0);
}

// Freeing an array can run any Python code, so `owners_` is emptied before the arrays are released.
void Flight::let_go() { std::exchange(owners_, {}); }

bool Flight::done() {
  const bool ended = [this] {
    const WithoutGil unlocked;
    return std::ranges::all_of(transfers(), &Transfer::done);
  }();
  if (ended) {
    let_go();
  }
  return ended;
}

void Flight::wait() {
  const std::exception_ptr error = first_error_of(transfers());
  let_go();
  if (error) {
    std::rethrow_exception(error);
  }
}

std::vector<std::size_t> endangered_sources(const Pairs& pairs) {
  std::vector<Extent> destinations;
  std::vector<Extent> sources;
  for (const auto& [dst, src] : pairs) {
    destinations.push_back(dst->layout.extent());
    sources.push_back(src->layout.extent());
  }
  return endangered(std::move(destinations), sources);
}

}  // namespace xferplan::python
