#include <xferplan/planner.hpp>

#include "base/units.hpp"
#include "tests/cli/cli_fixture.hpp"

namespace xferplan::test {
namespace {

using detail::kMiB;
using testing::HasSubstr;
using testing::Not;
using CliPlan = CliTest;

TEST_F(CliPlan, PrintsThePlannersChoiceForAPageableUpload) {
  const Plan plan = Planner(known_profile()).plan({.bytes = 700 * kMiB});
  const FlatJson result = json({"plan", "700MiB", "--profile", "known"});
  EXPECT_EQ(result.at("/direction"), "up");
  EXPECT_EQ(result.at("/memory"), "pageable");
  EXPECT_EQ(result.at("/route"), "staged");
  EXPECT_EQ(result.number("/chunk_bytes"), plan.chunk_bytes);
  EXPECT_EQ(result.number("/slots"), plan.slots);
  EXPECT_EQ(result.number("/streams"), plan.streams);
  EXPECT_EQ(result.number("/threads"), 8) << "the profile's CPUs, not this machine's";
  EXPECT_NEAR(result.number("/predicted_seconds"), plan.predicted_seconds, 1e-6);
  EXPECT_NEAR(result.number("/baseline_seconds"), 10e-6 + 700 * kMiB / 5e9, 1e-9);
  EXPECT_FALSE(result.contains("/bottleneck"));
}

TEST_F(CliPlan, ReadsSizesAndNamesAsPeopleTypeThem) {
  const std::vector<std::pair<Words, double>> sizes{
      {{"96B"}, 96}, {{"4k"}, 4096}, {{"1.5 GB"}, 1.5e9}, {{"1.5", "GB"}, 1.5e9}, {{"0"}, 0}};
  for (auto [words, bytes] : sizes) {
    words.insert(words.begin(),
                 {"plan", "--profile", "KNOWN", "--direction=Down", "--memory", "file_mapped"});
    const FlatJson result = json(words);
    EXPECT_EQ(result.number("/bytes"), bytes);
    EXPECT_EQ(result.at("/direction"), "down");
    EXPECT_EQ(result.at("/memory"), "file-mapped");
  }
}

TEST_F(CliPlan, AdvisesPinningFromTheCopyThatRepaysIt) {
  const std::uint64_t from = Planner(known_profile()).plan({.bytes = kMiB}).pin_pays_from_copy;
  ASSERT_GT(from, 1);
  for (const std::uint64_t reuse : {from - 1, from}) {
    const Words arguments{"plan", "1MiB", "--profile", "known", "--reuse", std::to_string(reuse)};
    EXPECT_EQ(json(arguments).number("/pin_pays_from_copy"), from);
    EXPECT_EQ(json(arguments).at("/pin_pays"), reuse == from ? "true" : "false");
    EXPECT_THAT(run(arguments).out, HasSubstr(reuse == from ? "so pin" : "so do not pin"));
  }
  const Words pinned{"plan", "1MiB", "--profile", "known", "--memory", "pinned"};
  EXPECT_EQ(json(pinned).at("/pin_pays_from_copy"), "null");
  EXPECT_THAT(run(pinned).out, Not(HasSubstr("pinning")));
}

TEST_F(CliPlan, ExplainsTheBottleneckAndTheLosers) {
  const Words arguments{"plan", "1GB", "--profile", "known", "--explain"};
  const FlatJson result = json(arguments);
  EXPECT_THAT(result.at("/bottleneck"), testing::StartsWith("the link"));
  EXPECT_THAT(result.column("/losers", "route"), testing::IsSupersetOf({"direct", "staged", "registered"}));
  const std::string text = run(arguments).out;
  EXPECT_THAT(text, HasSubstr("200 ms (5 GB/s)"));
  EXPECT_THAT(text, HasSubstr(result.at("/bottleneck")));
  EXPECT_THAT(text, HasSubstr(result.at("/losers/0/reason")));
  EXPECT_THAT(text, testing::ContainsRegex("\n  registered .*\n  direct +200 ms .*\n  and 7 more"));
}

TEST_F(CliPlan, GivesNoRateWhereThereIsNoPrediction) {
  EXPECT_THAT(run({"plan", "1M", "--profile", "known", "--direction", "host"}).out, HasSubstr("not cover"));
  EXPECT_THAT(run({"plan", "1M", "--profile", "known", "--memory", "managed"}).out, HasSubstr("not cover"));
  EXPECT_THAT(run({"plan", "0", "--profile", "known"}).out, HasSubstr("predicted  0 s\n"));
}

using CliShow = CliTest;

TEST_F(CliShow, ListsLatencyAndBandwidthOfEachPath) {
  const FlatJson result = json({"show", "--profile", "known"});
  EXPECT_THAT(result.column("/paths", "direction"),
              testing::ElementsAre("up", "up", "up", "up", "down", "down", "down", "down", "device"));
  EXPECT_EQ(result.at("/paths/1/memory"), "pinned");
  EXPECT_NEAR(result.number("/paths/0/latency_seconds"), 10e-6, 1e-9);
  EXPECT_NEAR(result.number("/paths/0/baseline_bytes_per_second"), 5e9, 1e7);
  EXPECT_NEAR(result.number("/paths/1/baseline_bytes_per_second"), 50e9, 1e8);
  EXPECT_GT(result.number("/paths/0/predicted_bytes_per_second"), 40e9);
  EXPECT_THAT(run({"show", "--profile", "known"}).out,
              testing::ContainsRegex("device to device +5 us +982 GB/s"));
}

TEST_F(CliShow, FindsTheVeryByteAtWhichTheRouteChanges) {
  detail::ProfileData data = known_profile_data();
  for (auto& [key, curve] : data.curves) {
    if (key.path == detail::Path::staging) {
      curve.segments.front().latency_seconds = 1e-3;
    }
  }
  profile_of(data).save(path("slow.toml"));
  const FlatJson result = json({"show", "--profile", path("slow.toml")});
  ASSERT_THAT(result.column("/paths/0/routes", "route"), testing::ElementsAre("direct", "staged"));
  EXPECT_THAT(result.column("/paths/1/routes", "route"), testing::ElementsAre("direct"));
  const std::size_t from = std::stoul(result.at("/paths/0/routes/1/from_bytes"));
  const Planner planner(Profile::load(path("slow.toml")));
  EXPECT_GT(from, 5'000'000) << "what CUDA's call moves in that millisecond";
  EXPECT_EQ(planner.plan({.bytes = from - 1}).route, Route::direct);
  EXPECT_EQ(planner.plan({.bytes = from}).route, Route::staged);
}

}  // namespace
}  // namespace xferplan::test
