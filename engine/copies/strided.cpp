#include "engine/copies/strided.hpp"

#include "engine/copies/shaped_sides.hpp"
#include "engine/host/row_loops.hpp"
#include "planner/routes/route.hpp"
#include "planner/shape/boxes.hpp"
#include "planner/shape/packing.hpp"

namespace xferplan::detail {
namespace {

/// Queues one box of `rows` and `layers` at each row of `places`.
void queue_boxes(const DirectCalls& calls, const Line& places, const Dimension& rows,
                 const Dimension& layers) {
  for (std::size_t place = 0; place < places.rows.count; ++place) {
    calls.queue(Box{at_address(stepped(places.dst, places.rows.dst_stride, place)),
                    at_address(stepped(places.src, places.rows.src_stride, place)), places.width, rows,
                    layers});
  }
}

class StridedHost final : public ShapedHost {
 public:
  StridedHost(const Plan& plan, const Packing& packing)
      : ShapedHost(plan, packing.packed_bytes, std::max(packing.host.shape.width, packing.host.packed_pitch),
                   packing.host.shape.pitch(other(packing.host.packed_side))),
        move_(packing.host) {}

 private:
  void move_runs(std::size_t offset, std::size_t bytes, std::byte* packed,
                 CopyLoop copy_long) const override {
    const Part part = move_.part(offset, bytes, address_of(packed));
    for_each_line(part.shape, part.first, part.bytes, [&](const Line& line) { copy_line(line, copy_long); });
  }

  PackedMove move_;
};

class StridedDevice final : public ShapedDevice {
 public:
  StridedDevice(Driver& driver, const Plan& plan, const AuxBuffers& aux, const PackedMove& move)
      : ShapedDevice(driver, plan, aux), move_(move) {}

 private:
  void queue_copies(std::size_t offset, std::size_t bytes, std::uintptr_t chunk,
                    StreamHandle stream) override {
    const Part part = move_.part(offset, bytes, chunk);
    for_each_line(part.shape, part.first, part.bytes, [&](Line line) {
      const Dimension rows = fits_rows(line.width, line.rows) ? std::exchange(line.rows, {}) : Dimension{};
      queue_boxes({driver(), stream}, line, rows, {});
    });
  }

  void queue_kernel(std::size_t offset, std::size_t bytes, DeviceAddress chunk, bool over_link,
                    StreamHandle stream) override {
    if (const Part part = move_.part(offset, bytes, chunk); part.bytes > 0) {
      driver().queue_kernel(StridedJob(part.shape, part.first, part.bytes, over_link), stream);
    }
  }

  void queue_polling(const PollingJob& job, StreamHandle stream) override {
    driver().queue_polling(job, StridedJob(move_.shape, 0, job.bytes, true), stream);
  }

  PackedMove move_;
};

}  // namespace

void queue_in_place(Driver& driver, Strided shape, Direction direction, StreamHandle stream) {
  if (crosses_link(direction)) {
    // In the host's memory order, neighbouring GPU threads coalesce their requests on the link.
    const Side host = host_side_of(direction);
    shape = ordered_by(shape, host);
    shape.origin(host) = driver.map(at_address(shape.origin(host)));
  }
  driver.queue_kernel(StridedJob(shape, 0, shape.bytes(), crosses_link(direction)), stream);
}

std::span<std::byte> StridedDescriptor::host_range() const {
  const Side host = host_side_of(ends().direction);
  const Extent extent = shape_.extent(host);
  const bool whole = extent.bytes <= shape_.bytes() ||
                     (shape_.rank == 1 && shape_.pitch(host) < shape_.width + kSmallestPageBytes);
  return {at_address(extent.lowest), whole ? extent.bytes : 0};
}

std::size_t StridedDescriptor::direct_calls() const { return as_boxes(shape_).places.runs(); }

bool StridedDescriptor::copy_directly(StreamHandle default_stream) const {
  const Boxes boxes = as_boxes(shape_);
  // The library's runtime has the blocking 2-D and 3-D calls for the legacy stream only.
  if (boxes.places.rank > 0 || !is_legacy_stream(default_stream)) {
    return false;
  }
  driver().copy_box({at_address(shape_.dst), at_address(shape_.src), shape_.width, boxes.rows, boxes.layers});
  return true;
}

void StridedDescriptor::queue_directly(StreamHandle stream) const {
  const Boxes boxes = as_boxes(shape_);
  const DirectCalls calls(driver(), ends(), stream);
  for_each_line(boxes.places, 0, boxes.places.bytes(),
                [&](const Line& places) { queue_boxes(calls, places, boxes.rows, boxes.layers); });
}

void StridedDescriptor::queue_kernel(const AuxBuffers& /*aux*/, StreamHandle stream) const {
  queue_in_place(driver(), shape_, ends().direction, stream);
}

Sides StridedDescriptor::sides(const Plan& plan, const AuxBuffers& aux) const {
  const Packing packing = packing_of(shape_, plan.direction, traits_of(plan).gaps, plan.scatter);
  return {std::make_unique<StridedHost>(plan, packing),
          std::make_unique<StridedDevice>(driver(), plan, aux, packing.device)};
}

}  // namespace xferplan::detail
