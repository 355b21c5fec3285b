#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <xferplan/context.hpp>
#include <xferplan/copy.hpp>

#include "engine/cargo.hpp"
#include "engine/site.hpp"
#include "planner/model.hpp"

namespace xferplan::detail {

/// What a Context is: it plans copies for one GPU and runs them. Safe from many threads.
class Engine : Immovable {
 public:
  Engine(Driver& driver, const ContextOptions& options);
  ~Engine();

  /// Blocks as plan_and_copy() does, and returns the plan that ran.
  Plan copy(const Cargo& cargo, StreamHandle stream, const Options& options);

  /// Whether a contiguous copy had best go to CUDA at once: no other route could repay planning it.
  [[nodiscard]] bool skips_planning(std::size_t bytes, const Options& options) const {
    return !environment_.log && !options.plan && options.reuse <= 1 &&
           (bytes < kSmallestStagedBytes || (bytes < examine_after_idle_from_ && !is_in_a_run()));
  }
  void copy_unplanned(void* dst, const void* src, std::size_t bytes, StreamHandle stream);

  void prepare();

  [[nodiscard]] int device() const { return site_.device; }
  [[nodiscard]] const Planner& planner() const { return planner_; }
  [[nodiscard]] std::size_t pinned_bytes() const;

 private:
  [[nodiscard]] const Model& model() const { return planner_.model(); }
  [[nodiscard]] Profile profile_for(const ContextOptions& options) const;
  void log(std::string_view line) const;

  [[nodiscard]] bool is_in_a_run() const {
    return Clock::now() - last_busy_.load(std::memory_order_relaxed) < kLinger;
  }
  void note_busy(std::size_t bytes);
  /// The plan for the workers as they are: `awake` if they are, and otherwise one that pays for waking them.
  [[nodiscard]] Plan allow_for_sleep(Request& request, const Plan& awake);

  /// Why this copy must be CUDA's own call, whatever was planned.
  [[nodiscard]] Fallback obstacle(const Cargo& cargo, StreamHandle stream) const;
  /// The stager of the scope's CUDA context. A reset device gets a new one.
  [[nodiscard]] std::shared_ptr<Stager> stager(const DeviceScope& scope);

  /// Runs a plan that is not direct. Returns the plan that ran, which may be.
  Plan run_planned(const Cargo& cargo, StreamHandle stream, Request request, Plan plan, bool given);
  [[nodiscard]] bool run_registered(const Cargo& cargo, StreamHandle stream);
  [[nodiscard]] bool run_staged(const Cargo& cargo, StreamHandle stream, const Request& request, Plan& plan,
                                bool given);

  Driver& driver_;
  const Environment environment_;
  const Site site_;
  const Placement placement_;
  const Planner planner_;
  const std::size_t examine_after_idle_from_ = model().examine_after_idle_from();

  /// When the last copy ended that was large enough to stage. Of any engine, as any may be asked.
  static inline std::atomic<Clock::time_point> last_busy_{};

  mutable std::mutex mutex_;
  std::shared_ptr<Stager> stager_;
  std::uint64_t stager_context_id_ = 0;
};

[[nodiscard]] inline Engine& engine_for(const Endpoints& ends, const Options& options) {
  return (options.context != nullptr ? *options.context : Context::shared(ends.gpu())).engine();
}

}  // namespace xferplan::detail
