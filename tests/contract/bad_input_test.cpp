// Bad input gives a typed error of one line, writes nothing, and leaves the next copy working.

#include <filesystem>
#include <fstream>

#include "tests/contract/contract.hpp"
#include "tests/planner/scratch.hpp"

namespace xferplan::test {
namespace {

auto copying(void* dst, const void* src, std::size_t bytes, const Options& options) {
  return [=] { plan_and_copy(dst, src, bytes, {}, options); };
}

TEST_P(Contract, ZeroBytesAlwaysSucceed) {
  const Trial trial(backend(), Direction::up, 16);
  EXPECT_EQ(plan_and_copy(nullptr, nullptr, 0).bytes, 0U);
  EXPECT_EQ(plan_and_copy(trial.dst().data(), trial.src().data(), 0, {}, forcing(staged(0, 0))).bytes, 0U);
  EXPECT_TRUE(trial.dst().holds(trial.dst().initial()));
}

TEST_P(Contract, RefusesNullPointers) {
  const Trial trial(backend(), Direction::up);
  EXPECT_TRUE(is_refused(ErrorCode::invalid_argument, "destination is a null",
                         copying(nullptr, trial.src().data(), 1, planned())));
  EXPECT_TRUE(is_refused(ErrorCode::invalid_argument, "source is a null",
                         copying(trial.dst().data(), nullptr, 1, planned())));
  trial.run(planned());
}

TEST_P(Contract, RefusesSizesThatOverflow) {
  const Trial trial(backend(), {Kind::pageable}, {Kind::pageable}, 16);
  for (const std::size_t bytes : {~std::size_t{0}, std::size_t{1} << 63, (std::size_t{1} << 48) + 1}) {
    EXPECT_TRUE(is_refused(ErrorCode::out_of_range, "overflow",
                           copying(trial.dst().data(), trial.src().data(), bytes, planned())));
  }
  EXPECT_TRUE(trial.dst().holds(trial.dst().initial()));
}

TEST_P(Contract, RefusesARangeThatLeavesItsAllocation) {
  constexpr std::size_t kBytes = 2 * kMiB;
  for (const Kind kind : {Kind::device, Kind::managed, Kind::pinned}) {
    const auto exact = backend().allocate(kind, kBytes);
    const Buffer other(backend(), kind == Kind::pinned ? Kind::device : Kind::pageable, kBytes + 1);
    for (const std::size_t offset : {std::size_t{0}, kBytes - 1}) {
      std::byte* inside = exact.get() + offset;
      const std::size_t room = kBytes - offset;
      EXPECT_TRUE(is_refused(ErrorCode::out_of_range, "the destination",
                             copying(inside, other.data(), room + 1, planned())))
          << kind;
      EXPECT_TRUE(is_refused(ErrorCode::out_of_range, "the source",
                             copying(other.data(), inside, room + 1, planned())))
          << kind;
      EXPECT_NO_THROW(copying(inside, other.data(), room, planned())()) << kind;
    }
    backend().synchronize({});
    EXPECT_TRUE(other.holds(other.initial()));
  }
}

TEST_P(Contract, RefusesAPlanThatCannotRun) {
  const auto is_refused_for = [&](End dst, End src, const Plan& plan) {
    const Trial trial(backend(), dst, src, kKiB);
    const testing::AssertionResult refused =
        is_refused(ErrorCode::invalid_argument, "the given plan", [&] { trial.copy(forcing(plan)); });
    return refused ? trial.dst().holds(trial.dst().initial()) : refused;
  };
  // NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange)
  for (const Plan& plan : {staged(0), staged(kKiB, 0), staged(kKiB, 1, 0), staged(kKiB, 1, 1, 0),
                           staged(kKiB, 1, 1, 1, Store{99}), Plan{.route = Route{99}}}) {
    EXPECT_TRUE(is_refused_for({Kind::device}, {}, plan)) << to_string(plan);
  }
  // NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange)
  EXPECT_TRUE(is_refused_for({Kind::device}, {Kind::device}, staged()));
  EXPECT_TRUE(is_refused_for({}, {}, staged()));
  EXPECT_TRUE(is_refused_for({Kind::managed}, {}, staged()));
  EXPECT_TRUE(is_refused_for({Kind::device}, {Kind::pinned}, {.route = Route::registered}));
}

TEST_P(Contract, RefusesAContextThatCannotBe) {
  for (const int device : {-1, 1000}) {
    EXPECT_TRUE(is_refused(ErrorCode::no_device, "no GPU", [&] { const Context made({.device = device}); }));
    EXPECT_TRUE(
        is_refused(ErrorCode::no_device, "no GPU", [&] { static_cast<void>(Context::shared(device)); }));
  }
  EXPECT_TRUE(is_refused(ErrorCode::invalid_argument, "threads",
                         [&] { const Context made(limited_to({.max_threads = 0})); }));
}

TEST_P(Contract, RefusesAProfileThatIsDamagedNewerOrMissing) {
  const ScratchFolder folder;
  const std::string file = folder.path() / "profile.toml";
  const auto load = [&] { static_cast<void>(Profile::load(file)); };
  std::ofstream(file) << "format = [";
  EXPECT_TRUE(is_refused(ErrorCode::bad_profile, file, load));
  std::ofstream(file) << "format = 999\n";
  EXPECT_TRUE(is_refused(ErrorCode::newer_profile, file, load));
  std::filesystem::remove(file);
  EXPECT_TRUE(is_refused(ErrorCode::io, file, load));
}

}  // namespace
}  // namespace xferplan::test
