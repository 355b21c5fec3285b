#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "engine/device/driver.hpp"

namespace xferplan::detail {

/// Whether a CUDA context still runs its streams. Once it does not, workers give up all of its jobs. A call's
/// error is no proof of that: giving up on a stream that runs would let it carry unfilled slots.
class ContextHealth : Immovable {
 public:
  ContextHealth(Driver& driver, std::uint64_t context_id) : driver_(driver), context_id_(context_id) {}

  /// As last found. It calls no CUDA.
  [[nodiscard]] bool has_stopped() const { return stopped_; }

  /// Asks CUDA. False if the context has stopped.
  bool check() noexcept {
    if (!stopped_ && !driver_.is_sound(context_id_)) {
      stopped_ = true;
    }
    return !stopped_;
  }

  /// Waits for something that workers do, once the stream has set a flag or the context has stopped.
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
