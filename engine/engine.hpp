#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <xferplan/context.hpp>
#include <xferplan/copy.hpp>

#include "engine/site.hpp"
#include "engine/workshop.hpp"
#include "planner/model.hpp"

namespace xferplan::detail {

/// What a Context is: a planner and a workshop for one GPU. An Errand takes a copy through them.
/// Safe from many threads.
class Engine : Immovable {
 public:
  Engine(Driver& driver, const ContextOptions& options);
  ~Engine();

  [[nodiscard]] Driver& driver() const { return driver_; }
  [[nodiscard]] int device() const { return site_.device; }
  [[nodiscard]] const Planner& planner() const { return planner_; }
  [[nodiscard]] bool logs() const { return environment_.log; }
  [[nodiscard]] bool is_disabled() const { return environment_.disable; }
  /// Why a copy must be CUDA's own call, whatever was planned.
  [[nodiscard]] Fallback obstacle(const Endpoints& ends) const;

  /// That of the scope's CUDA context. A reset device gets a new one.
  [[nodiscard]] std::shared_ptr<Workshop> workshop(const DeviceScope& scope);
  void prepare();
  [[nodiscard]] std::size_t pinned_bytes() const;
  /// As WorkerPool::are_awake().
  [[nodiscard]] bool has_awake(unsigned workers) const;

  /// Whether a contiguous copy had best go to CUDA at once: no other route could repay planning it.
  [[nodiscard]] bool skips_planning(std::size_t bytes, const Options& options) const {
    return !logs() && !options.timed && !options.plan && options.reuse <= 1 &&
           (bytes < kSmallestStagedBytes || (bytes < examine_after_idle_from_ && !is_in_a_run()));
  }

  /// Whether a copy that was large enough to stage has just ended.
  [[nodiscard]] static bool is_in_a_run() {
    return Clock::now() - last_busy.load(std::memory_order_relaxed) < kLinger;
  }
  static void note_busy(std::size_t bytes) {
    if (bytes >= kSmallestStagedBytes) {
      last_busy.store(Clock::now(), std::memory_order_relaxed);
    }
  }

 private:
  [[nodiscard]] Profile profile_for(const ContextOptions& options) const;

  /// Of any engine, as any may be asked.
  static inline std::atomic<Clock::time_point> last_busy{};

  Driver& driver_;
  const Environment environment_;
  const Site site_;
  const Placement placement_;
  const Planner planner_;
  const std::size_t examine_after_idle_from_ = planner_.model().examine_after_idle_from();

  mutable std::mutex mutex_;
  std::shared_ptr<Workshop> workshop_;
  std::uint64_t workshop_context_id_ = 0;
};

[[nodiscard]] inline Engine& engine_for(const Endpoints& ends, const Options& options) {
  return (options.context != nullptr ? *options.context : Context::shared(ends.gpu())).engine();
}

/// The options' engine, or else any shared one: for what must be known before the pointers are looked at.
[[nodiscard]] Engine& any_engine(const Options& options);

}  // namespace xferplan::detail
