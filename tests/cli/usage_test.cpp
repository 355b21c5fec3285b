#include <iterator>

#include "tests/cli/cli_fixture.hpp"

namespace xferplan::test {
namespace {

using testing::HasSubstr;
using CliUsage = CliTest;

TEST_F(CliUsage, PrintsItsVersion) {
  const Outcome outcome = run({"--version"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, testing::MatchesRegex("xferplan [0-9]+\\.[0-9]+\\.[0-9]+\n"));
}

TEST_F(CliUsage, EveryCommandHasHelpWhoseExamplesAreValid) {
  gpus->go_missing(ErrorCode::no_driver);
  for (const std::string command : {"calibrate", "show", "plan", "bench"}) {
    EXPECT_THAT(run({"--help"}).out, HasSubstr("\n  " + command + ' '));
    const Outcome help = run({command, "--help"});
    EXPECT_EQ(help.status, 0);
    ASSERT_THAT(help.out, testing::AllOf(HasSubstr("--json"), HasSubstr("Examples:\n  xferplan " + command)));
    std::istringstream examples(help.out.substr(help.out.find("  xferplan " + command)));
    for (std::string program, rest; examples >> program && std::getline(examples, rest);) {
      std::istringstream words(rest);
      EXPECT_NE(run({std::istream_iterator<std::string>(words), {}}).status, cli::kExitBadUsage) << rest;
    }
  }
}

TEST_F(CliUsage, NamesAMissingOpenClRuntime) {
  expect_refusal({"calibrate", "--backend", "opencl"}, cli::kExitNoGpu, "OpenCL");
}

TEST_F(CliUsage, RefusesABadCommandLineInOneLine) {
  const std::vector<std::pair<Words, std::string>> cases{
      {{}, "no command"},
      {{"frobnicate"}, "frobnicate"},
      {{"plan"}, "one size"},
      {{"plan", "100", "200"}, "one size"},
      {{"plan", "-5"}, "negative"},
      {{"plan", "lots", "--json"}, "'lots'"},
      {{"plan", "1\n2"}, "'1?2'"},
      {{"plan", "999999TB"}, "too large"},
      {{"plan", "1M", "--bo\ngus"}, "'xferplan plan --help'"},
      {{"plan", "1M", "--reuse"}, "--reuse"},
      {{"plan", "1M", "--reuse", "0"}, "--reuse: '0'"},
      {{"plan", "1M", "--reuse", "-1"}, "--reuse: '-1'"},
      {{"plan", "1M", "--reuse", "2.5"}, "--reuse: '2.5'"},
      {{"plan", "1M", "--reuse", "99999999999999999999"}, "not a count"},
      {{"plan", "1M", "--direction", "sideways"}, "up, down, device, host"},
      {{"plan", "1M", "--memory", "{}"}, "'{}' is unknown"},
      {{"plan", "1M", "--profile", "known", "--device", "0"}, "give only one"},
      {{"show", "--device", "all"}, "--device: 'all'"},
      {{"calibrate", "--device", "-1"}, "--device: '-1'"},
      {{"calibrate", "--device", "all", "--output", path("both.toml")}, "one GPU"},
      {{"bench", "0"}, "0 B"},
      {{"bench", "200TiB"}, "host memory"},
      {{"bench", "--direction", "device"}, "up, down, both"},
  };
  for (const auto& [arguments, text] : cases) {
    expect_refusal(arguments, cli::kExitBadUsage, text);
  }
}

TEST_F(CliUsage, NamesABadVariable) {
  set_variable("XFERPLAN_MAX_THREADS", "many");
  expect_refusal({"plan", "1M"}, cli::kExitBadUsage, "XFERPLAN_MAX_THREADS");
}

TEST_F(CliUsage, SaysWhenTheGpuIsMissing) {
  for (const Words& command : {Words{"calibrate"}, {"show"}, {"plan", "1M"}, {"bench"}}) {
    Words arguments = command;
    arguments.insert(arguments.end(), {"--device", "7"});
    expect_refusal(arguments, cli::kExitNoGpu, "no GPU 7");
  }
  for (const ErrorCode code : {ErrorCode::no_driver, ErrorCode::no_device}) {
    gpus->go_missing(code);
    expect_refusal({"calibrate", "--json"}, cli::kExitNoGpu, "missing");
    expect_refusal({"bench", "--json"}, cli::kExitNoGpu, "missing");
  }
}

TEST_F(CliUsage, FailsIfTheResultCannotBeWritten) {
  std::ofstream full("/dev/full");
  std::ostringstream err;
  EXPECT_EQ(cli::run({"show", "--profile", "known"}, console(full, err)), cli::kExitFailure);
  EXPECT_THAT(err.str(), HasSubstr("cannot write the result"));
}

}  // namespace
}  // namespace xferplan::test
