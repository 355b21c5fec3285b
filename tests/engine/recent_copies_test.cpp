#include "engine/adapt/recent_copies.hpp"

#include <gtest/gtest.h>

namespace xferplan::detail {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

/// Copies of 1 MiB that take 420 us by CUDA's call, and 50 us once an earlier copy has woken the workers.
class Pace : public testing::Test {
 protected:
  /// One every `period`, or back to back if that is too short. Returns how many counted as a burst.
  int copy(int count, Clock::duration period) {
    int in_burst = 0;
    for (int index = 0; index < count; ++index) {
      const bool is_burst = recent_.are_a_burst(now_);
      const Clock::duration took = is_burst && were_woken_ ? 50us : 420us;
      recent_.note(kMiB, now_, now_ + took);
      now_ += std::max(period, took);
      were_woken_ = is_burst;
      in_burst += is_burst ? 1 : 0;
    }
    return in_burst;
  }

  RecentCopies recent_;
  Clock::time_point now_{1h};
  bool were_woken_ = false;
};

TEST_F(Pace, BackToBackCopiesAreABurstFromTheSecond) {
  for (int run = 0; run < 3; ++run) {
    EXPECT_EQ(copy(8, 0us), 7);
    now_ += 10ms;
    EXPECT_TRUE(recent_.expect_another(now_));
  }
}

TEST_F(Pace, IsolatedCopiesExpectNoOther) {
  EXPECT_EQ(copy(10, 20ms), 0);
  EXPECT_FALSE(recent_.expect_another(now_));
}

TEST_F(Pace, CopiesThatAreCloseOnlyWhileSlowSeldomWakeTheWorkers) {
  EXPECT_LE(copy(1000, 500us), 25);
  for (int run = 0; run < 10; ++run) {
    copy(8, 0us);
    now_ += 10ms;
  }
  EXPECT_EQ(copy(8, 0us), 7) << "short bursts are served again";
}

}  // namespace
}  // namespace xferplan::detail
