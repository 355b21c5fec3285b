// What the XFERPLAN_ variables and installed profiles do to a context's copies.

#include <gmock/gmock.h>

#include "tests/contract/own_process.hpp"
#include "tests/contract/trial.hpp"
#include "tests/planner/scratch.hpp"
#include "tests/support/fake_backend.hpp"

namespace xferplan::test {
namespace {

using testing::HasSubstr;

class Settings : public testing::Test {
 protected:
  /// A large upload in a new context.
  Plan copy(const ContextOptions& options = {}, const std::optional<Plan>& plan = std::nullopt) {
    Context context(options);
    return Trial(fake_, Direction::up, 2 * kMiB).run({.context = &context, .plan = plan});
  }

  std::string printed_by_a_copy() {
    testing::internal::CaptureStderr();
    copy();
    return testing::internal::GetCapturedStderr();
  }

  static std::string gpu_of_the_profile() { return Context().planner().profile().gpu_model(); }

  FakeBackend fake_;
  ScratchFolder folder_;
  ScopedVariable config_{"XDG_CONFIG_HOME", folder_.path().c_str()};
};

TEST_F(Settings, TheEmbeddedProfileServesUntilOneIsInstalled) {
  EXPECT_EQ(gpu_of_the_profile(), Profile::embedded().gpu_model());
  copy();
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path())) << "it calibrated unasked";
  known_profile().install();
  EXPECT_EQ(gpu_of_the_profile(), "Fake GPU");
  EXPECT_EQ(copy().route, Route::staged);
}

TEST_F(Settings, CalibrationsThatInstallAtOnceLeaveOneWholeProfile) {
  const Profile profile = known_profile();
  const auto install = [&] {
    for (int round = 0; round < 3; ++round) {
      EXPECT_EQ(Profile::load(profile.install()).gpu_model(), "Fake GPU");
    }
  };
  {
    const std::array calibrations{Forked(install), Forked(install), Forked(install), Forked(install)};
  }
  EXPECT_EQ(gpu_of_the_profile(), "Fake GPU");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_.path() / "xferplan"), {}), 1);
}

TEST_F(Settings, EachGpuFindsItsOwnProfile) {
  fake_->gpu(1).model = "Other GPU";
  known_profile().install();
  EXPECT_EQ(Context({.device = 0}).planner().profile().gpu_model(), "Fake GPU");
  EXPECT_EQ(Context({.device = 1}).planner().profile().gpu_model(), Profile::embedded().gpu_model());
}

TEST_F(Settings, ABrokenProfileThatWasFoundNeverFailsACopy) {
  const std::filesystem::path file = known_profile().install();
  std::filesystem::resize_file(file, std::filesystem::file_size(file) / 50);
  copy();
  for (const char* text : {"", "format = 999", "\xff\xfe[["}) {
    std::ofstream(file) << text;
    EXPECT_EQ(printed_by_a_copy(), "");
  }
  std::filesystem::remove(file);
  std::filesystem::create_directory(file);
  const ScopedVariable log("XFERPLAN_LOG", "1");
  EXPECT_THAT(printed_by_a_copy(), HasSubstr(file.filename()));
}

TEST_F(Settings, ANamedProfileIsUsedWhateverItsMachineAndMustLoad) {
  detail::ProfileData other = known_profile_data();
  other.machine.gpu = "Other GPU";
  const std::filesystem::path file = folder_.path() / "named.toml";
  profile_of(other).save(file);
  known_profile().install();
  const ScopedVariable named("XFERPLAN_PROFILE", file.c_str());
  EXPECT_EQ(gpu_of_the_profile(), "Other GPU");
  std::ofstream(file) << "[";
  EXPECT_TRUE(is_refused(ErrorCode::bad_profile, "XFERPLAN_PROFILE", [&] { copy(); }));
  EXPECT_EQ(copy({.profile = known_profile()}).route, Route::staged);
}

TEST_F(Settings, LimitsComeFromTheEnvironmentUnlessGiven) {
  known_profile().install();
  const ScopedVariable threads("XFERPLAN_MAX_THREADS", "1");
  const ScopedVariable pinned("XFERPLAN_MAX_PINNED", "1 MiB");
  EXPECT_EQ(copy({}, staged(kMiB)).threads, 1U);
  EXPECT_EQ(fake_->memory().peak_pinned_bytes(), kMiB);
  copy({.limits = {.max_pinned_bytes = 2 * kMiB}});
  EXPECT_EQ(fake_->memory().peak_pinned_bytes(), 2 * kMiB);
}

TEST_F(Settings, ABadValueIsRefusedByName) {
  for (const char* name :
       {"XFERPLAN_MAX_THREADS", "XFERPLAN_MAX_PINNED", "XFERPLAN_DISABLE", "XFERPLAN_LOG"}) {
    const ScopedVariable bad(name, "lots");
    EXPECT_TRUE(is_refused(ErrorCode::invalid_argument, name, [&] { copy(); }));
  }
}

TEST_F(Settings, DisabledEveryCopyIsCudasAndNothingIsSetUp) {
  const ScopedVariable disable("XFERPLAN_DISABLE", "1");
  const ScopedVariable named("XFERPLAN_PROFILE", "missing.toml");
  Context().prepare();
  for (const Plan& plan :
       {copy({.profile = known_profile()}), copy({}, staged()), copy({}, Plan{.route = Route::registered})}) {
    EXPECT_EQ(plan.route, Route::direct);
    EXPECT_EQ(plan.fallback, Fallback::disabled);
  }
  EXPECT_EQ(fake_->calls(Call::pin) + fake_->calls(Call::create_stream), 0U);
}

TEST_F(Settings, TheLogNamesTheProfileAndEachCopy) {
  const ScopedVariable log("XFERPLAN_LOG", "1");
  EXPECT_THAT(printed_by_a_copy(), HasSubstr("xferplan calibrate"));
  const std::filesystem::path file = known_profile().install();
  EXPECT_THAT(
      printed_by_a_copy(),
      testing::AllOf(HasSubstr(file), HasSubstr("xferplan: 2 MiB up, pageable: staged"), HasSubstr("took")));
}

}  // namespace
}  // namespace xferplan::test
