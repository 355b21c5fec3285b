#include <csignal>
#include <thread>

#include "calibrate/experiments/calibration_fixture.hpp"
#include "planner/profile/profile_toml.hpp"
#include "tests/cli/cli_fixture.hpp"

namespace xferplan::test {
namespace {

using testing::HasSubstr;
using CliCalibrate = CliTest;

/// A terminal whose user presses Ctrl-C on first seeing something.
class ImpatientTerminal : public std::stringbuf {
  int sync() override { return std::exchange(pressed_, true) ? 0 : std::raise(SIGINT); }

  bool pressed_ = false;
};

/// A terminal that holds the program up once, for as long as a quick calibration may take.
class StalledTerminal : public std::stringbuf {
  int sync() override {
    if (!std::exchange(stalled_, true)) {
      std::this_thread::sleep_for(
          std::chrono::duration<double>(detail::CalibrationSettings::of(true).seconds));
    }
    return 0;
  }

  bool stalled_ = false;
};

TEST_F(CliCalibrate, SaysWhenTimeRanOutAndKeepsWhatItMeasured) {
  is_terminal = true;
  StalledTerminal terminal;
  std::ostream err(&terminal);
  std::ostringstream out;
  EXPECT_EQ(cli::run({"calibrate", "--quick", "--output", path("few.toml")}, console(out, err)), 0);
  EXPECT_THAT(terminal.str(), testing::ContainsRegex("note: time ran out .*; calibrate without --quick"));
  EXPECT_TRUE(Profile::load(path("few.toml")).data().quick);
}

TEST_F(CliCalibrate, InstallsAProfileForEachGpuThatLaterCommandsUse) {
  const Outcome outcome = run({"calibrate", "--quick", "--device", "all", "--json"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, testing::MatchesRegex("(xferplan: note: time ran out[^\n]*\n)*"));
  const FlatJson result = outcome.json();
  EXPECT_THAT(result.column("/devices", "profile/quick"), testing::ElementsAre("true", "true"));
  EXPECT_NE(result.at("/devices/0/profile/file"), result.at("/devices/1/profile/file"));
  for (const std::string device : {"0", "1"}) {
    EXPECT_EQ(json({"show", "--device", device}).at("/profile/file"),
              result.at("/devices/" + device + "/profile/file"));
  }
}

TEST_F(CliCalibrate, WritesToTheOutputInsteadAndSummarizesTheGain) {
  gpus->gpu(1).model = "Second GPU";
  const Outcome outcome = run({"calibrate", "--quick", "--device", "1", "--output", path("new/node.toml")});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(Profile::load(path("new/node.toml")).gpu_model(), "Second GPU");
  EXPECT_FALSE(std::filesystem::exists(path("user")));
  EXPECT_THAT(outcome.out, testing::ContainsRegex("down, pageable .*B/s .*B/s +[0-9.]+x"));
  EXPECT_THAT(outcome.err, HasSubstr("XFERPLAN_PROFILE"));
}

TEST_F(CliCalibrate, RefusesAnOutputThatItCannotWriteBeforeMeasuring) {
  for (const std::string& output : {path("shipped"), path("shipped/known.toml/x.toml"), std::string()}) {
    expect_refusal({"calibrate", "--output", output}, cli::kExitFailure, "cannot write profile");
  }
  EXPECT_EQ(gpus->calls(Call::allocate), 0);
}

TEST_F(CliCalibrate, CtrlCLeavesTheOldProfileWhole) {
  const std::filesystem::path file = known_profile().install();
  is_terminal = true;
  ImpatientTerminal terminal;
  std::ostream err(&terminal);
  std::ostringstream out;
  EXPECT_EQ(cli::run({"calibrate"}, console(out, err)), cli::kExitInterrupted);
  EXPECT_EQ(out.str(), "");
  EXPECT_THAT(terminal.str(), HasSubstr("\r\x1b[Kxferplan: interrupted"));
  EXPECT_EQ(detail::format_profile(Profile::load(file).data()), detail::format_profile(known_profile_data()));
}

}  // namespace
}  // namespace xferplan::test
