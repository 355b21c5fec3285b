#include <fmt/format.h>

#include <algorithm>
#include <xferplan/async.hpp>
#include <xferplan/copy_shapes.hpp>
#include <xferplan/error.hpp>

#include "engine/exec/executor.hpp"
#include "engine/copies/batch_sorting.hpp"

namespace xferplan {
namespace {

using namespace detail;  // NOLINT(google-build-using-namespace)

/// One plan for the whole batch: that of its largest part, with the sums of all.
class Summary {
 public:
  void add(const Plan& part) {
    const Plan before = whole_;
    if (part.bytes > largest_bytes_) {
      largest_bytes_ = part.bytes;
      whole_ = part;
    }
    whole_.bytes = before.bytes + part.bytes;
    whole_.predicted_seconds = before.predicted_seconds + part.predicted_seconds;
    whole_.baseline_seconds = before.baseline_seconds + part.baseline_seconds;
    whole_.may_block = before.may_block || part.may_block;
    if (before.timing && part.timing) {
      whole_.timing = {before.timing->waiting_seconds + part.timing->waiting_seconds,
                       before.timing->copy_seconds + part.timing->copy_seconds,
                       before.timing->host_seconds + part.timing->host_seconds,
                       before.timing->link_seconds + part.timing->link_seconds};
    }
  }

  [[nodiscard]] const Plan& plan() const { return whole_; }

 private:
  Plan whole_;
  std::size_t largest_bytes_ = 0;
};

/// Whether a part of a mixed batch had better join the others that CUDA copies, and share their call's
/// latency.
bool joins_direct_call(const Errand& errand) {
  const Plan& plan = errand.plan();
  const double latency = errand.engine().planner().model().costs().link(Direction::up).pinned().seconds(1);
  return plan.route == Route::direct || plan.predicted_seconds + latency > plan.baseline_seconds;
}

/// Runs several parts by CUDA's calls, with one wait for them all.
Plan run_together(std::span<const Errand> errands, std::span<const BatchCargo* const> parts, Order order) {
  Summary predicted;
  Endpoints ends = parts.front()->ends();
  ends.src.space = Space::unregistered;  // Some source may be unpinned.
  BatchCargo all(parts.front()->driver(), ends);
  for (std::size_t index = 0; index < parts.size(); ++index) {
    predicted.add(errands[index].plan());
    all.join(*parts[index]);
  }
  Options options = *order.options;
  options.plan = Plan{.route = Route::direct};
  order.options = &options;
  Plan plan = Errand(all, order).run();
  plan.direction = predicted.plan().direction;
  plan.memory = predicted.plan().memory;
  plan.predicted_seconds = plan.baseline_seconds = predicted.plan().baseline_seconds;
  return plan;
}

Plan copy_batch(std::span<const Copy> copies, const Order& order) {
  if (copies.size() > kMaxBatchCopies) {
    throw Error(ErrorCode::out_of_range,
                fmt::format("the batch has {} pieces, past the limit of {}; copy it in parts", copies.size(),
                            kMaxBatchCopies));
  }
  const auto first = std::ranges::find_if(copies, [](const Copy& piece) { return piece.bytes > 0; });
  if (first == copies.end()) {
    return {};
  }
  const Engine& engine = any_engine(*order.options);
  // A table takes at most an eighth of a copy's share of the ring.
  const std::size_t table_bytes =
      std::max(engine.planner().model().costs().budget.share_bytes() / 8, kMinSlotBytes);
  const std::vector<std::unique_ptr<BatchCargo>> parts = sort_batch(engine.driver(), copies, table_bytes);

  // Every part is planned before any runs, so that a plan which does not suit one leaves all untouched.
  std::vector<std::unique_ptr<ContiguousCargo>> lone_pieces;
  std::vector<Errand> errands;
  std::vector<Errand> direct_errands;
  std::vector<const BatchCargo*> direct_parts;
  const bool may_join = parts.size() > 1 && order.flight == nullptr && !order.options->plan;
  for (const std::unique_ptr<BatchCargo>& part : parts) {
    const Cargo* cargo = part.get();
    if (const Copy& piece = part->pieces().front(); part->pieces().size() == 1) {
      lone_pieces.push_back(
          std::make_unique<ContiguousCargo>(part->driver(), part->ends(), piece.dst, piece.src, piece.bytes));
      cargo = lone_pieces.back().get();
    }
    const Errand errand(*cargo, order);
    const bool joins = may_join && joins_direct_call(errand);
    (joins ? direct_errands : errands).push_back(errand);
    if (joins) {
      direct_parts.push_back(part.get());
    }
  }
  Summary summary;
  if (!direct_parts.empty()) {
    summary.add(run_together(direct_errands, direct_parts, order));
  }
  for (Errand& errand : errands) {
    summary.add(errand.run());
  }
  // A lone piece may have fallen back on CUDA's call, which can return early. The plan does not say so.
  if (order.flight == nullptr && summary.plan().route != Route::direct &&
      errands.back().plan().route == Route::direct) {
    finish(engine.driver(), order.stream);
  }
  return summary.plan();
}

}  // namespace

Plan plan_and_copy_batch(std::span<const Copy> copies, Stream stream, const Options& options) {
  return copy_batch(copies, {stream.handle(), &options});
}

Transfer plan_and_copy_batch_async(std::span<const Copy> copies, Stream stream, const Options& options) {
  return fly(stream.handle(), options,
             [&](Flight* flight) { return copy_batch(copies, {stream.handle(), &options, flight}); });
}

}  // namespace xferplan
