#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <xferplan/context.hpp>
#include <xferplan/copy.hpp>

#include "engine/adapt/learner.hpp"
#include "engine/adapt/recent_copies.hpp"
#include "engine/copies/endpoints.hpp"
#include "engine/exec/context_resources.hpp"
#include "engine/host/environment.hpp"
#include "engine/host/fork_guard.hpp"
#include "engine/host/topology.hpp"
#include "planner/select/model.hpp"

namespace xferplan::detail {

/// Implements Context: one GPU's planner, resources and what its copies have taught. Safe from many threads.
class Engine : Immovable {
 public:
  Engine(Driver& driver, const ContextOptions& options, Environment environment = Environment::read());
  ~Engine();

  [[nodiscard]] Driver& driver() const { return driver_; }
  [[nodiscard]] int device() const { return topology_.device; }
  [[nodiscard]] const Planner& planner() const { return planner_; }
  [[nodiscard]] bool logs() const { return environment_.log; }
  [[nodiscard]] bool is_disabled() const { return environment_.disable; }
  /// Why a copy must be CUDA's own call, whatever was planned.
  [[nodiscard]] Fallback obstacle(const Endpoints& ends) const;

  /// Asynchronous copies share it, since their jobs may outlive the engine.
  [[nodiscard]] const std::shared_ptr<Learner>& learner() const { return learner_; }
  [[nodiscard]] bool keeps_to_profile() const { return keeps_to_profile_; }
  /// The embedded profile was measured through CUDA, so it says little of another back end's own call.
  [[nodiscard]] bool learns_direct_first() const {
    return topology_.machine.backend != Backend::cuda && planner_.model().profile().data().borrowed;
  }
  /// For measuring: plans follow the profile however they perform, and workers always wait for the next copy.
  /// Call it before any copy.
  void keep_to_profile() { keeps_to_profile_ = true; }

  /// The resources of the scope's CUDA context. A reset device gets new ones. Throws Error in a forked child.
  [[nodiscard]] std::shared_ptr<ContextResources> resources(const DeviceScope& scope);
  void prepare();
  [[nodiscard]] bool is_prepared() const { return is_prepared_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::size_t pinned_bytes() const;
  /// As WorkerPool::are_awake().
  [[nodiscard]] bool has_awake(unsigned workers) const;

  /// Whether a copy of this size that follows a pause is too short to be worth examining.
  [[nodiscard]] bool is_short_after_idle(std::size_t bytes) const {
    return bytes < examine_after_idle_from_.load(std::memory_order_relaxed);
  }
  /// Whether only the copy is wanted: no log, timing, given plan or advice on pinning.
  [[nodiscard]] bool is_plain(const Options& options) const {
    return !logs() && !options.timed && !options.plan && options.reuse <= 1;
  }
  /// Whether a contiguous copy should go straight to CUDA, because planning would cost more than it could
  /// gain.
  [[nodiscard]] bool skips_planning(std::size_t bytes, const Options& options) const {
    return is_plain(options) && (bytes < kSmallestStagedBytes ||
                                 (is_short_after_idle(bytes) && !recent_copies.are_a_burst(Clock::now()) &&
                                  !learner_->finds_isolated_slow(bytes)));
  }

 private:
  [[nodiscard]] Profile profile_for(const ContextOptions& options) const;

  Driver& driver_;
  const Environment environment_;
  const Topology topology_;
  const Placement placement_;
  const Planner planner_;
  std::atomic<std::size_t> examine_after_idle_from_ = planner_.model().examine_after_idle_from(false);
  const std::shared_ptr<Learner> learner_ = std::make_shared<Learner>(planner_.model());
  bool keeps_to_profile_ = false;

  const ForkGuard fork_guard_;
  std::atomic<bool> is_prepared_{false};
  mutable std::mutex mutex_;
  std::shared_ptr<ContextResources> resources_;
  std::uint64_t resources_context_id_ = 0;
};

[[nodiscard]] inline Engine& engine_for(const Endpoints& ends, const Options& options) {
  return (options.context != nullptr ? *options.context : Context::shared(ends.gpu())).engine();
}

/// That of the options' context, which may be another back end's, or else CUDA's.
[[nodiscard]] inline Driver& driver_for(const Options& options) {
  return options.context != nullptr ? options.context->engine().driver() : system_driver();
}

/// The options' engine, or else any shared one. For decisions made before the copy's GPU is known.
[[nodiscard]] Engine& any_engine(const Options& options);

}  // namespace xferplan::detail
