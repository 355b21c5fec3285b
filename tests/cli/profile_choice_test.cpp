#include "engine/host/cpus.hpp"
#include "tests/cli/cli_fixture.hpp"

namespace xferplan::test {
namespace {

using testing::HasSubstr;
using CliProfile = CliTest;

/// The known profile, as if measured with that many CPUs.
Profile known_with_cpus(unsigned cpus) {
  detail::ProfileData data = known_profile_data();
  data.machine.cpus = cpus;
  return profile_of(data);
}

TEST_F(CliProfile, UsesTheInstalledOneSilently) {
  const std::string file = known_with_cpus(1).install();
  const Outcome outcome = run({"plan", "1GiB", "--json"});
  EXPECT_EQ(outcome.json().at("/profile/file"), file);
  EXPECT_EQ(outcome.err, "");
}

TEST_F(CliProfile, SaysThatTheDriverWasUpdated) {
  const std::string file = known_with_cpus(1).install();
  gpus->gpu(0).driver = "13.1";
  for (const Words& arguments :
       {Words{"plan", "1M", "--json"}, {"show", "--json"}, {"bench", "1", "--json"}}) {
    const Outcome outcome = run(arguments);
    EXPECT_EQ(outcome.json().at("/profile/file"), file);
    EXPECT_THAT(outcome.err, HasSubstr("13.0, and this machine has 13.1"));
  }
}

TEST_F(CliProfile, SaysThatItIsClampedToFewerCpusWithOrWithoutAGpu) {
  set_variable("XFERPLAN_PROFILE", known_with_cpus(4096).install());
  for (const bool has_gpu : {true, false}) {
    if (!has_gpu) {
      gpus->go_missing(ErrorCode::no_driver);
    }
    const Outcome outcome = run({"plan", "1GiB", "--json"});
    EXPECT_LE(outcome.json().number("/threads"), detail::usable_cpus().budget);
    EXPECT_THAT(outcome.err, HasSubstr("measured with 4096 CPUs"));
  }
}

TEST_F(CliProfile, AdvisesCalibratingWhenTheInstalledOneIsDamaged) {
  folder.write("user/xferplan/cut.toml", "format = ");
  const Outcome outcome = run({"plan", "1GiB", "--json"});
  EXPECT_EQ(outcome.json().at("/profile/file"), "null");
  EXPECT_THAT(outcome.err, testing::AllOf(HasSubstr("cut.toml"), HasSubstr("this machine has no profile")));
}

TEST_F(CliProfile, PlansFromTheEmbeddedOneWithoutAGpu) {
  gpus->go_missing(ErrorCode::no_device);
  const Outcome outcome = run({"plan", "1GiB", "--json"});
  EXPECT_EQ(outcome.json().at("/profile/gpu"), Profile::embedded().gpu_model());
  EXPECT_THAT(outcome.err, HasSubstr("no GPU or driver was found"));
}

TEST_F(CliProfile, TheFlagBeatsTheVariableAndKeepsTheLimits) {
  set_variable("XFERPLAN_PROFILE", path("absent.toml"));
  set_variable("XFERPLAN_MAX_THREADS", "4");
  expect_refusal({"plan", "1GiB"}, cli::kExitFailure, "XFERPLAN_PROFILE");
  EXPECT_EQ(json({"plan", "1GiB", "--profile", "known"}).number("/threads"), 4);
  set_variable("XFERPLAN_MAX_PINNED", "0");
  EXPECT_EQ(json({"plan", "1GiB", "--profile", "known"}).at("/route"), "direct");
}

TEST_F(CliProfile, RefusesANamedOneThatCannotBeUsed) {
  folder.write("cut.toml", "format = ");
  folder.write("newer.toml", "format = 99\n");
  expect_refusal({"show", "--profile", path("cut.toml")}, cli::kExitFailure, "cut.toml");
  expect_refusal({"show", "--profile", path("newer.toml")}, cli::kExitFailure, "99");
  expect_refusal({"show", "--profile", path("absent.toml")}, cli::kExitFailure, "No such file");
  expect_refusal({"show", "--profile", path("shipped")}, cli::kExitFailure, "folder");
  expect_refusal({"show", "--profile", "h9000"}, cli::kExitFailure, "one of known");
}

TEST_F(CliProfile, AnyFileNameStaysTextInJson) {
  EXPECT_EQ(json({"show", "--profile", save_known("\"{é}\\\n.toml")}).at("/profile/file"),
            path("\"{é}\\\n.toml"));
  EXPECT_EQ(json({"plan", "1M", "--profile", save_known("\xff.toml")}).at("/profile/file"),
            path("\uFFFD.toml"));
}

}  // namespace
}  // namespace xferplan::test
