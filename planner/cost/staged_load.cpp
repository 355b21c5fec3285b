#include "planner/cost/staged_load.hpp"

#include <algorithm>

#include "planner/shape/boxes.hpp"
#include "planner/shape/packing.hpp"

namespace xferplan::detail {
namespace {

/// From this width on, streaming stores pack even a small shape faster than cached ones.
constexpr std::size_t kShortRunBytes = 128;

/// How many calls the copy engine takes for a move, whose order is fixed.
std::size_t calls_for(const Strided& move) {
  return fits_rows(move.width, move.axes[0]) ? move.runs() / move.axes[0].count : move.runs();
}

/// What the first chunk waits for beyond a block's, in calls of CUDA's: a kernel starts later than a copy,
/// scratch memory takes both, and a batch's table must be lent, and read over the link.
double latency_in_calls(const Task& task, Route route, Scatter scatter) {
  if (route == Route::gaps && task.direction == Direction::up && scatter == Scatter::copy_engine) {
    return 3;  // What rows with gaps in a slot were measured to add.
  }
  constexpr std::array kByScatter{0.0, 2.0, 4.0};
  return kByScatter[index_of(scatter)] + (task.form == Form::batch ? 4 : 0);
}

}  // namespace

unsigned StagedLoad::pieces() const {
  return static_cast<unsigned>(
      std::min<std::size_t>(divide_up(packed_.bytes * effort_, kSmallestSliceBytes), kMaxThreads));
}

ShapeOverhead StagedLoad::overhead(const HostCopyConfig& host_config) const {
  ShapeOverhead overhead = overhead_;
  if (packing_) {
    // Packing is measured with streaming stores, and other stores cost it what they cost a block.
    const Curve& block = *host_config.streaming_host;
    const unsigned busy = std::min(host_config.threads, pieces());
    overhead.host_seconds =
        std::max(block.seconds(1) + packing_->seconds(busy) - block.seconds(packed_.bytes), 0.0);
  }
  // The copy engine is slow to reach lines that lie in a core's own cache, and a kernel is not. So it gains
  // what demoting them gains, from any store.
  for (const HostCopyConfig& other : host_configs_in_place_) {
    if (other.threads == host_config.threads && other.store == Store::demoting && other.staging != nullptr &&
        (packed_.direction == Direction::down || host_config.store == Store::cached)) {
      overhead.disturbed_as = &other;
    }
  }
  return overhead;
}

std::optional<StagedLoad> StagedLoad::of(const Costs& costs, const Task& task, Route route, Scatter scatter) {
  StagedLoad load(task);

  if (task.form == Form::contiguous) {
    return load;
  }
  const ShapeCosts& shapes = costs.shapes(task.direction);
  const ShapeCosts& on_device = costs.shapes(Direction::device);

  if (scatter == Scatter::in_place) {
    load.host_configs_in_place_ = costs.link(task.direction).of(load.packed_.memory).host_configs;
  }
  load.overhead_.calls_in_chunk = scatter == Scatter::scratch ? 1 : 0;

  load.overhead_.preparing_seconds =
      costs.link(task.direction).call_seconds() * latency_in_calls(task, route, scatter);

  std::optional<Cost> link_cost;
  if (task.form == Form::batch) {
    load.packing_ = shapes.packing_cost(task.batch, Mover::host);
    load.short_runs_ = task.bytes < kShortRunBytes * task.batch.pieces();
    load.effort_ = packing_effort(task.bytes / task.batch.pieces(), kMaxRequestBytes);
    load.packed_.bytes += task.batch.padding_bytes;
    // A batch of single bytes within the device costs what its table does.
    load.overhead_.preparing_seconds +=
        on_device.batch_kernel.cost(Runs{task.batch.pieces(), 1, kFarGapBytes + 1}).value_or(Cost{}).seconds;
    const RunCurves& kernel = (scatter == Scatter::scratch ? on_device : shapes).batch_kernel;
    // Pieces are laid in the slots to suit the device's side, and there they leave no gaps.
    BatchSizes packed = task.batch;
    packed.alignment = kHostLineBytes;
    link_cost = (scatter == Scatter::copy_engine ? shapes.batch[1] : kernel).cost(packed, Mover::kernel);
  } else {
    const Packing packing = packing_of(task.strided, task.direction, route, scatter);
    load.packed_.bytes = packing.packed_bytes;
    if (packing.host.shape.rank > 0) {
      const Runs on_host = Runs::of(packing.host.shape, other(packing.host.packed_side), Mover::host);
      load.short_runs_ = on_host.width < kShortRunBytes;
      load.effort_ = packing_effort(std::max(on_host.width, packing.host.packed_pitch), on_host.pitch);
      load.packing_ = shapes.packing_cost(on_host);
    }
    const Strided& device = packing.device.shape;
    Runs runs = Runs::of(device, other(packing.device.packed_side), Mover::kernel);
    if (scatter != Scatter::copy_engine) {
      link_cost = (scatter == Scatter::scratch ? on_device.kernel : shapes.scatter).cost(runs);
    } else if (device.rank > 0) {
      runs.raggedness = 0;  // Packed rows leave no gaps in the slot.
      link_cost = shapes.rows[1].cost(packing.device.packed_pitch == 0
                                          ? runs
                                          : Runs::of(device, packing.device.packed_side, Mover::host));
      load.overhead_.further_calls = calls_for(device) - 1;
      load.grain_ = std::max(device.width, packing.device.packed_pitch);
    } else {
      link_cost = Cost{};
    }
  }
  if (!link_cost || (load.packing_ && !load.packing_->is_known())) {
    return std::nullopt;
  }
  load.overhead_.link_seconds = link_cost->seconds;
  load.error_ = std::max(link_cost->error, load.packing_ ? load.packing_->error() : 0);
  return load;
}

}  // namespace xferplan::detail
