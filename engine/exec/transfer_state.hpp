#pragma once

#include <mutex>
#include <vector>
#include <xferplan/async.hpp>

#include "engine/host/fork_guard.hpp"
#include "engine/staging/async/job.hpp"

namespace xferplan::detail {

/// Implements Transfer. One thread queues the copy, and afterwards any thread may query it.
class TransferState : Immovable {
 public:
  TransferState(StreamHandle stream, bool timed) : stream_(stream), timed_(timed) {}

  // While queuing.

  /// Comes before anything is queued. With `logged`, the first wait() writes the timing to the log.
  void begin(Driver& driver, bool logged);
  void add(std::shared_ptr<Job> job) { jobs_.push_back(std::move(job)); }
  [[nodiscard]] bool is_timed() const { return timed_; }
  /// Comes after everything is queued.
  void end(const Plan& plan);
  /// In place of end(), after a failure: waits until nothing uses the caller's memory.
  void abandon() noexcept;

  // Afterwards.

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] bool is_done() noexcept;
  [[nodiscard]] Plan wait();

 private:
  void await_jobs() const noexcept;
  [[nodiscard]] bool is_done_despite_error() const noexcept;
  [[nodiscard]] Timing timing(const Event& asked, const Event& begun) const;

  const ForkGuard fork_guard_;
  StreamHandle stream_;  ///< The caller may destroy it after end().
  bool timed_;
  Driver* driver_ = nullptr;  ///< Null if there is nothing to wait for.
  Plan plan_;
  std::vector<std::shared_ptr<Job>> jobs_;
  std::unique_ptr<Event> asked_;
  std::unique_ptr<Event> begun_;
  std::unique_ptr<Event> ended_;
  std::atomic<bool> to_log_{false};
};

/// Calls `queue(TransferState*)`, which queues a copy and returns its plan, and wraps the result in a
/// Transfer.
template <typename Queue>
Transfer make_transfer(StreamHandle stream, const Options& options, Queue queue) {
  auto state = std::make_shared<TransferState>(stream, options.timed);
  try {
    state->end(queue(state.get()));
  } catch (...) {
    state->abandon();
    throw;
  }
  return Transfer(std::move(state));
}

}  // namespace xferplan::detail
