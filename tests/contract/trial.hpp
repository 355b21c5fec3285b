#pragma once

#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <vector>
#include <xferplan/xferplan.hpp>

#include "tests/contract/buffer.hpp"

namespace xferplan::test {

inline constexpr std::array kUpAndDown{Direction::up, Direction::down};
inline constexpr std::array kStores{Store::cached, Store::streaming, Store::demoting};

/// A plan to force. The defaults send a copy of a few hundred KiB round its slots more than once.
[[nodiscard]] inline Plan staged(std::size_t chunk_bytes = 64 * kKiB, unsigned slots = 3,
                                 unsigned streams = 2, unsigned threads = 4, Store store = Store::streaming) {
  return {.route = Route::staged,
          .chunk_bytes = chunk_bytes,
          .slots = slots,
          .streams = streams,
          .threads = threads,
          .store = store};
}

[[nodiscard]] inline Plan polled(Plan plan = staged()) {
  plan.route = Route::polled;
  return plan;
}

[[nodiscard]] inline std::array<Plan, 3> every_route() {
  return {Plan{.route = Route::direct}, staged(), Plan{.route = Route::registered}};
}

/// More than two laps of staged()'s slots, and a short last chunk.
inline constexpr std::size_t kSomeBytes = 7 * (64 * kKiB) + 123;

/// One side of a trial.
struct End {
  Kind kind = Kind::pageable;
  std::size_t offset = 0;
};

/// Two fresh buffers, and a copy from one to the other.
class Trial {
 public:
  Trial(Backend& backend, End dst, End src, std::size_t bytes);
  /// Between the host and device memory.
  Trial(Backend& backend, Direction direction, std::size_t bytes = kSomeBytes, End host = {},
        std::size_t device_offset = 0);

  /// Copies, and waits for the stream only where the contract lets the copy be unfinished.
  Plan copy(const Options& options, Stream stream = {}) const;  // NOLINT(modernize-use-nodiscard)
  /// Copies, and fails the test unless the bytes arrive and nothing else changes.
  Plan run(const Options& options, Stream stream = {}) const;  // NOLINT(modernize-use-nodiscard)

  [[nodiscard]] const Buffer& dst() const { return dst_; }
  [[nodiscard]] const Buffer& src() const { return src_; }

 private:
  Backend* backend_;
  End dst_end_;
  End src_end_;
  Buffer dst_;
  Buffer src_;
};

/// Whether the action throws an Error with this code, whose message is one line that mentions `cause` and
/// goes on to a remedy.
[[nodiscard]] testing::AssertionResult is_refused(ErrorCode code, std::string_view cause,
                                                  const std::function<void()>& action);

/// Whether the forced route ran. On a real GPU, any disturbance may have a polling kernel revoked.
[[nodiscard]] inline bool ran_by(const Plan& plan, Route forced) {
  return plan.route == forced || (forced == Route::polled && plan.fallback == Fallback::kernels);
}

/// Runs `work(index)` on that many threads at once.
void on_threads(unsigned count, const std::function<void(unsigned)>& work);

}  // namespace xferplan::test
