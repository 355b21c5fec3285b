// Fails the k-th device call, allocation, thread start or file operation, for every k: once, and from then
// on.

#include <gtest/gtest.h>
#include <unistd.h>

#include "calibrate/fit/calibration.hpp"
#include "tests/contract/use_cases.hpp"
#include "tests/contract/watchdog.hpp"
#include "tests/engine/host_faults.hpp"
#include "tests/planner/scratch.hpp"
#include "tests/support/fake_backend.hpp"

namespace xferplan::test {
namespace {

/// The device's calls fail where the host's do not.
constexpr HostFault kDevice = HostFault::none;

ContextOptions small_ring() {
  static const Profile profile = known_profile();
  return {.profile = profile, .limits = {.max_pinned_bytes = 512 * kKiB}};
}

int lowest_free_descriptor() {
  const int descriptor = dup(STDERR_FILENO);
  close(descriptor);
  return descriptor;
}

enum class Steps : std::uint8_t {
  every,
  doubling,  ///< For cases that make thousands of calls, and keep no state between runs.
};

class Sweep : public testing::TestWithParam<HostFault> {
 protected:
  explicit Sweep(std::chrono::seconds patience = std::chrono::seconds(280)) : watchdog_(patience) {}

  /// Returns how many runs met their failure.
  static std::size_t sweep(const UseCaseKind& kind, Steps steps = Steps::every) {
    std::size_t runs = 0;
    for (const bool once : {true, false}) {
      for (Failure failure{.once = once}; !HasFailure() && survives(kind, failure, steps); ++runs) {
        failure.after += steps == Steps::every ? 1 : failure.after + 1;
      }
    }
    return runs;
  }

 private:
  /// False if the use case ended before the failure was due.
  static bool survives(const UseCaseKind& kind, const Failure& failure, Steps steps) {
    SCOPED_TRACE(testing::Message() << kind.name << ": call " << failure.after
                                    << (failure.once ? " fails" : " and the rest fail"));
    FakeBackend fake(Mode::deferred, static_cast<unsigned>(failure.after));
    const std::pair held_before{mapped_bytes(), lowest_free_descriptor()};
    bool failed = false;
    {
      const auto stream = fake.create_stream(false);
      Context context(small_ring());
      failed = run_under(failure, kind.make(fake, context, stream.get()), *fake);
      // The buffers are gone, so any work that still wants them fails the test here.
      fake->streams().synchronize_device(0);
      if (steps == Steps::every) {
        const UseCase next = kind.make(fake, context, stream.get());
        next.run();
        EXPECT_TRUE(next.is_done());
      }
    }
    EXPECT_EQ(fake->memory().pinned_bytes() + fake->memory().device_bytes(), 0U);
    EXPECT_EQ(fake->streams().live_streams(), 0U);
    EXPECT_EQ(std::pair(mapped_bytes(), lowest_free_descriptor()), held_before);
    return failed;
  }

  static bool run_under(const Failure& failure, const UseCase& use_case, FakeDriver& driver) {
    GetParam() == kDevice ? driver.fail(failure) : fail_on_host(GetParam(), failure.after, failure.once);
    std::exception_ptr thrown;
    try {
      use_case.run();
    } catch (...) {
      thrown = std::current_exception();
    }
    const bool failed = heal_host() + driver.heal() > 0;
    EXPECT_TRUE(FakeDriver::thread_is_restored());
    try {
      if (thrown) std::rethrow_exception(thrown);
      EXPECT_TRUE(use_case.is_done());
    } catch (const Error& error) {
      EXPECT_TRUE(failed && GetParam() != HostFault::signal) << error.what();
    } catch (const std::bad_alloc&) {
      EXPECT_TRUE(failed && GetParam() == HostFault::allocation);
    }
    return failed;
  }

  Watchdog watchdog_;
};

constexpr std::array kFaults{kDevice, HostFault::allocation, HostFault::thread, HostFault::file,
                             HostFault::signal};
constexpr std::array kFaultNames{"device", "allocation", "thread", "file", "signal"};

std::string name_of_fault(const testing::TestParamInfo<HostFault>& fault) {
  return kFaultNames.at(fault.index);
}
INSTANTIATE_TEST_SUITE_P(Of, Sweep, testing::ValuesIn(kFaults), name_of_fault);

TEST_P(Sweep, EveryCopyEndsInTheRightBytesOrAnErrorAndTheNextWorks) {
  std::size_t runs = 0;
  for (const UseCaseKind& kind : every_use_case()) {
    runs += sweep(kind);
  }
  EXPECT_GE(runs, 10U);
}

UseCase set_up(Backend& /*backend*/, Context& /*context*/, Stream /*stream*/) {
  return {[options = small_ring()] { Context(options).prepare(); }, testing::AssertionSuccess};
}

UseCase replace_profile(Backend& /*backend*/, Context& /*context*/, Stream /*stream*/) {
  struct Saved : ScratchFolder {
    // Whether or not the new profile replaced it, the file is whole and alone.
    ~Saved() {
      EXPECT_NO_THROW(static_cast<void>(Profile::load(path() / "profile.toml")));
      EXPECT_EQ(std::distance(std::filesystem::directory_iterator(path()), {}), 1);
    }
  };
  const auto folder = std::make_shared<Saved>();
  const auto file = folder->path() / "profile.toml";
  const Profile profile = small_ring().profile.value();
  profile.save(file);
  const auto loaded = std::make_shared<std::string>();
  return {[=] {
            profile.save(file);
            *loaded = Profile::load(file).gpu_model();
          },
          [folder, loaded] { return testing::AssertionResult(*loaded == "Fake GPU"); }};
}

UseCase calibration(Backend& /*backend*/, Context& /*context*/, Stream /*stream*/) {
  const auto profile = std::make_shared<std::optional<Profile>>();
  return {
      [=] {
        *profile = detail::calibrate_with(detail::system_driver(), {},
                                          {.quick = true, .seconds = 0, .pool_bytes = 2 * kMiB});
      },
      [=] { return testing::AssertionResult(Planner(profile->value()).plan({kMiB}).predicted_seconds > 0); }};
}

TEST_P(Sweep, SetUpProfilesAndCalibrationEndInAResultOrAnError) {
  const Steps in_profile = GetParam() == HostFault::allocation ? Steps::doubling : Steps::every;
  EXPECT_GT(sweep({"set-up", set_up}) + sweep({"profile", replace_profile}, in_profile) +
                sweep({"calibration", calibration}, Steps::doubling),
            0U);
}

/// Takes many minutes, so it runs only with --gtest_also_run_disabled_tests.
class LongSweep : public Sweep {
 protected:
  LongSweep() : Sweep(std::chrono::hours(2)) {}
};
INSTANTIATE_TEST_SUITE_P(Of, LongSweep, testing::ValuesIn(kFaults), name_of_fault);

TEST_P(LongSweep, DISABLED_ProfilesAndCalibrationSurviveEveryFailure) {
  const std::size_t runs = sweep({"profile", replace_profile}) + sweep({"calibration", calibration});
  RecordProperty("runs", static_cast<int>(runs));
  EXPECT_GT(runs, 0U);
}

}  // namespace
}  // namespace xferplan::test
