#include "planner/shape/staged_load.hpp"

#include <algorithm>

#include "planner/shape/boxes.hpp"
#include "planner/shape/packing.hpp"

namespace xferplan::detail {
namespace {

/// How many calls the copy engine takes for a leg, whose order is fixed.
std::size_t calls_for(const Strided& leg) {
  return fits_rows(leg.width, leg.axes[0]) ? leg.runs() / leg.axes[0].count : leg.runs();
}

/// What the first chunk waits for beyond a block's, in calls of CUDA's: a kernel starts later than a copy,
/// scratch memory takes both, and a batch's table must be lent, and read over the link.
double latency_in_calls(Form form, Scatter scatter) {
  constexpr std::array kByScatter{0.0, 2.0, 4.0};
  return kByScatter[index_of(scatter)] + (form == Form::batch ? 4 : 0);
}

}  // namespace

Burden StagedLoad::burden(const Crew& crew) const {
  Burden burden = burden_;
  if (packing_) {
    // Packing is measured with streaming stores, and other stores cost it what they cost a block.
    const Curve& block = *crew.streaming_host;
    burden.host_seconds =
        std::max(block.seconds(1) + packing_->seconds(crew.threads) - block.seconds(stream_.bytes), 0.0);
  }
  return burden;
}

std::optional<StagedLoad> StagedLoad::of(const Costs& costs, const Task& task, Route route, Scatter scatter) {
  StagedLoad load(task);

  if (task.form == Form::contiguous) {
    return load;
  }
  const ShapeCosts& shapes = costs.shapes(task.direction);
  const ShapeCosts& on_device = costs.shapes(Direction::device);

  load.burden_.calls_in_chunk = scatter == Scatter::scratch ? 1 : 0;

  load.burden_.preparing_seconds =
      costs.link(task.direction).call_seconds() * latency_in_calls(task.form, scatter);

  std::optional<Cost> link_cost;
  if (task.form == Form::batch) {
    load.packing_ = shapes.packing_cost(task.batch, Mover::host);
    load.short_runs_ = task.bytes < kLongRunBytes * task.batch.pieces();
    load.stream_.bytes += task.batch.padding_bytes;
    // A batch of single bytes within the device costs what its table does.
    load.burden_.preparing_seconds +=
        on_device.batch_kernel.cost(Runs{task.batch.pieces(), 1, kFarGapBytes + 1}).value_or(Cost{}).seconds;
    const RunCurves& kernel = (scatter == Scatter::scratch ? on_device : shapes).batch_kernel;
    // Pieces are laid in the slots to suit the device's side, and there they leave no gaps.
    BatchSizes packed = task.batch;
    packed.alignment = kHostLineBytes;
    link_cost = (scatter == Scatter::copy_engine ? shapes.batch[1] : kernel).cost(packed, Mover::kernel);
  } else {
    const Packing packing = packing_of(task.strided, task.direction, route, scatter);
    load.stream_.bytes = packing.stream_bytes;
    if (packing.host.shape.rank > 0) {
      load.short_runs_ = packing.host.shape.width < kLongRunBytes;
      load.packing_ =
          shapes.packing_cost(Runs::of(packing.host.shape, other(packing.host.stream), Mover::host));
    }
    const Strided& device = packing.device.shape;
    Runs runs = Runs::of(device, other(packing.device.stream), Mover::kernel);
    if (scatter != Scatter::copy_engine) {
      link_cost = (scatter == Scatter::scratch ? on_device.kernel : shapes.scatter).cost(runs);
    } else if (device.rank > 0) {
      runs.raggedness = 0;  // The rows leave no gaps in the slot.
      link_cost = shapes.rows[1].cost(runs);
      load.burden_.further_calls = calls_for(device) - 1;
      load.grain_ = std::max(device.width, packing.device.stream_pitch);
    } else {
      link_cost = Cost{};
    }
  }
  if (!link_cost || (load.packing_ && !load.packing_->is_known())) {
    return std::nullopt;
  }
  load.burden_.link_seconds = link_cost->seconds;
  load.error_ = std::max(link_cost->error, load.packing_ ? load.packing_->error() : 0);
  return load;
}

}  // namespace xferplan::detail
