// pin() handles, and memory that is pinned only in part.

#include <utility>

#include "tests/contract/contract.hpp"

namespace xferplan::test {
namespace {

TEST_P(Contract, PinnedMemoryIsCopiedDirectlyUntilItsHandleDies) {
  const Trial trial(backend(), Direction::up, 4 * kMiB, {Kind::pageable, 17});
  {
    const Pin handle = pin(trial.src().data(), trial.src().size());
    const Plan plan = trial.run(planned());
    EXPECT_EQ(plan.memory, Memory::pinned);
    EXPECT_EQ(plan.route, Route::direct);
  }
  EXPECT_FALSE(backend().is_pinned(trial.src().data()));
  EXPECT_EQ(trial.run(planned()).memory, Memory::pageable);
}

TEST_P(Contract, APinMovesWithItsHandle) {
  const Buffer first(backend(), Kind::pageable, kSomeBytes);
  const Buffer second(backend(), Kind::pageable, kSomeBytes);
  Pin handle = pin(first.data(), first.size());
  {
    Pin other = pin(second.data(), second.size());
    Pin moved(std::move(other));
    handle = std::move(moved);
  }
  EXPECT_FALSE(backend().is_pinned(first.data()));
  EXPECT_TRUE(backend().is_pinned(second.data()));
  handle = {};
  EXPECT_FALSE(backend().is_pinned(second.data()));
}

TEST_P(Contract, MemoryThatIsPinnedAlreadyStaysItsOwners) {
  const Buffer buffer(backend(), Kind::pageable, kSomeBytes);
  const Pin owner = pin(buffer.data(), buffer.size());
  static_cast<void>(pin(buffer.data(), buffer.size()));
  static_cast<void>(pin(buffer.data() + 1, 10));
  EXPECT_TRUE(backend().is_pinned(buffer.data()));
}

TEST_P(Contract, PinRefusesWhatItCannotPin) {
  const Buffer device(backend(), Kind::device, kKiB);
  const Buffer host(backend(), Kind::pageable, 256 * kKiB);
  const Pin half = pin(host.data() + 128 * kKiB, 128 * kKiB);
  const auto pinning = [](const void* memory, std::size_t bytes) {
    return [=] { static_cast<void>(pin(memory, bytes)); };
  };
  EXPECT_NO_THROW(pinning(nullptr, 0)());
  EXPECT_TRUE(is_refused(ErrorCode::invalid_argument, "null", pinning(nullptr, 1)));
  EXPECT_TRUE(is_refused(ErrorCode::invalid_argument, "device", pinning(device.data(), kKiB)));
  EXPECT_TRUE(is_refused(ErrorCode::out_of_range, "overflow", pinning(host.data(), ~std::size_t{0})));
  EXPECT_TRUE(is_refused(ErrorCode::cuda, "pinned already", pinning(host.data(), host.size())));
  EXPECT_TRUE(backend().is_pinned(host.data() + 128 * kKiB));
}

TEST_P(Contract, ARegistrationThatFailsLeavesTheCopyToAnotherRoute) {
  const Trial trial(backend(), Direction::up, 8 * kMiB);
  const Pin tail = pin(trial.src().data() + 7 * kMiB, kMiB);
  if (context().planner().plan({.bytes = 8 * kMiB}).route == Route::direct) {
    GTEST_SKIP() << "too few CPUs for staging to pay";
  }
  const Plan plan = trial.run(forcing(Plan{.route = Route::registered}));
  EXPECT_TRUE(plan.route == Route::staged || plan.route == Route::polled) << to_string(plan);
  // A polling kernel that is revoked names itself last.
  EXPECT_TRUE(plan.fallback == Fallback::pinned_memory || plan.fallback == Fallback::kernels)
      << to_string(plan);
  EXPECT_TRUE(backend().is_pinned(trial.src().data() + 7 * kMiB));
}

TEST_P(Contract, ThePlanSaysWhetherPinningPays) {
  Context none(limited_to({.max_pinned_bytes = 0}));
  const Trial trial(backend(), Direction::up, 4 * kMiB);
  const Plan often = trial.run({.context = &none, .reuse = 1000});
  EXPECT_TRUE(often.pin_pays);
  ASSERT_GT(often.pin_pays_from_copy, 0U);
  EXPECT_FALSE(trial.run({.context = &none, .reuse = often.pin_pays_from_copy - 1}).pin_pays);
}

}  // namespace
}  // namespace xferplan::test
