#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "engine/device/driver.hpp"

namespace xferplan::detail {

/// Whether a CUDA context still runs its streams. Once it has stopped, workers cancel all its jobs. A failed
/// call is not proof: opening the gates of a stream that still runs would let it transfer unfilled slots.
class ContextHealth : Immovable {
 public:
  ContextHealth(Driver& driver, std::uint64_t context_id) : driver_(driver), context_id_(context_id) {}

  /// The result of the last check(). It calls no CUDA.
  [[nodiscard]] bool has_stopped() const { return stopped_; }

  [[nodiscard]] Clock::time_point now() const { return driver_.now(); }

  /// Asks CUDA. False if the context has stopped.
  bool check() noexcept {
    if (!stopped_ && !driver_.is_sound(context_id_)) {
      stopped_ = true;
    }
    return !stopped_;
  }

  /// Waits for a condition that workers bring about. It keeps checking the context, since they cannot.
  template <typename Condition>
  void wait_until(Condition condition) noexcept {
    while (!condition()) {
      check();
      std::this_thread::sleep_for(kPoll);
    }
  }

 private:
  static constexpr std::chrono::microseconds kPoll{200};

  Driver& driver_;
  const std::uint64_t context_id_;
  std::atomic<bool> stopped_{false};
};

}  // namespace xferplan::detail
