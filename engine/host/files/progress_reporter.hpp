#pragma once

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <xferplan/files.hpp>

#include "base/clock.hpp"
#include "base/immovable.hpp"

namespace xferplan::detail {

/// Calls one copy's FileProgress, on the thread that started the copy, and remembers if it cancelled. Any
/// thread may use it.
class ProgressReporter : Immovable {
 public:
  explicit ProgressReporter(const FileProgress& callback) : callback_(callback) {}

  [[nodiscard]] bool can_cancel() const { return callback_ != nullptr; }
  [[nodiscard]] bool is_cancelled() const { return cancelled_; }
  void add(std::size_t bytes) { bytes_ += bytes; }

  void report_if_due() {
    if (may_report() && Clock::now() >= due_) {
      report();
    }
  }

  void report() {
    if (!may_report()) {
      return;
    }
    const Clock::time_point begun = Clock::now();
    try {
      cancelled_ = !callback_(bytes_);
    } catch (...) {
      // Kept until the bytes that were read have reached the device, since a pipe cannot give them again.
      thrown_ = std::current_exception();
      cancelled_ = true;
    }
    // No chunk is submitted during the callback, so limit a slow one, such as one that waits for Python's
    // GIL, to 2% of the copy's time.
    const Clock::time_point ended = Clock::now();
    due_ = ended + std::clamp((ended - begun) * 50, kShortestInterval, kLongestInterval);
  }

  /// Throws what the callback threw, if anything.
  void rethrow() const {
    if (thrown_ != nullptr) {
      std::rethrow_exception(thrown_);
    }
  }

 private:
  static constexpr Clock::duration kShortestInterval = std::chrono::milliseconds(100);
  static constexpr Clock::duration kLongestInterval = std::chrono::seconds(1);

  [[nodiscard]] bool may_report() const {
    return can_cancel() && !cancelled_ && std::this_thread::get_id() == caller_;
  }

  const FileProgress& callback_;
  std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point due_ = Clock::now() + kShortestInterval;
  std::exception_ptr thrown_;
  std::atomic<std::size_t> bytes_{0};
  std::atomic<bool> cancelled_{false};
};

}  // namespace xferplan::detail
