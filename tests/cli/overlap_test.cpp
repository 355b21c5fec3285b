#include <xferplan/pipeline.hpp>

#include "tests/cli/cli_fixture.hpp"

namespace xferplan::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using CliOverlap = CliTest;

TEST_F(CliOverlap, PrintsThePlannersPipeline) {
  const PipelinePlan plan = plan_pipeline(Planner(known_profile()), {10'000'000'000, 1, 1, 0, 50e9});
  const FlatJson result = json({"plan", "10GB", "--compute", "50 GB/s", "--profile", "known"});
  EXPECT_EQ(result.number("/result_bytes"), 10e9);
  EXPECT_EQ(result.number("/compute_bytes_per_second"), 50e9);
  EXPECT_EQ(result.number("/chunk_bytes"), plan.settings.chunk_bytes);
  EXPECT_EQ(result.number("/depth"), plan.settings.depth);
  EXPECT_EQ(result.number("/streams"), plan.settings.streams);
  EXPECT_NEAR(result.number("/predicted_seconds"), plan.predicted_seconds, 1e-9);
  EXPECT_NEAR(result.number("/serial_seconds"), 0.6, 1e-4);
}

TEST_F(CliOverlap, DrawsTheStagesThatThereAre) {
  const std::string both = run({"plan", "10GB", "--compute", "50GB/s", "--profile", "known"}).out;
  EXPECT_THAT(both, ContainsRegex("gain +2\\.[0-9]x"));
  EXPECT_THAT(
      both,
      ContainsRegex("upload .* us  1+\\.*2+.*6\n  compute .* us  \\.+1+.*6\n  download .* us  \\.+1+.*6\n"));
  EXPECT_THAT(run({"plan", "1GB", "--compute", "1MB/s", "--results", "0"}).out,
              testing::AllOf(ContainsRegex("upload .* 1\\.+2"), Not(HasSubstr("download"))));
  EXPECT_THAT(run({"plan", "96", "--compute", "1GB/s"}).out, HasSubstr("nothing overlaps"));
}

TEST_F(CliOverlap, RefusesWhatIsNoPipeline) {
  expect_refusal({"plan", "1GB", "--compute", "20"}, 2, "as in 20GB/s");
  expect_refusal({"plan", "1GB", "--compute", "0GB/s", "--profile", "known"}, 2, "finite rate");
  expect_refusal({"plan", "0", "--compute", "1GB/s"}, 2, "one size above 0");
  expect_refusal({"plan", "1GB", "--results", "1GB"}, 2, "add the kernels' rate");
  expect_refusal({"plan", "1", "--compute", "1GB/s", "--results", "1GB"}, 2, "times the input");
  expect_refusal({"plan", "1GB", "--compute", "1GB/s", "--direction", "down"}, 2,
                 "--direction does not apply");
}

}  // namespace
}  // namespace xferplan::test
