#include <algorithm>

#include "cli/bench/pattern.hpp"
#include "tests/cli/cli_fixture.hpp"

namespace xferplan::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class CliBench : public CliTest {
 protected:
  CliBench() { set_variable("XFERPLAN_PROFILE", path("shipped/known.toml")); }
};

TEST_F(CliBench, TimesEachSizeBothWays) {
  const FlatJson result = json({"bench", "3", "5", "MB"});
  EXPECT_THAT(result.column("/rows", "direction"), ElementsAre("up", "up", "down", "down"));
  EXPECT_THAT(result.column("/rows", "bytes"), ElementsAre("3", "5000000", "3", "5000000"));
  EXPECT_THAT(result.column("/rows", "plan/route"), ElementsAre("direct", "staged", "direct", "staged"));
  for (const std::string runner : {"xferplan", "cuda_pageable", "cuda_pinned"}) {
    EXPECT_GT(result.number("/rows/1/" + runner + "/seconds"), 0);
  }
  EXPECT_NEAR(result.number("/rows/1/cuda_pageable/predicted_seconds"), 1010e-6, 1e-9);
  EXPECT_NEAR(result.number("/rows/1/cuda_pinned/predicted_seconds"), 110e-6, 1e-9);
}

TEST_F(CliBench, SplitsATransferInNoMoreCallsThanItHasBytes) {
  const FlatJson result = json({"bench", "--chunks", "137", "--direction", "down", "--device", "1"});
  EXPECT_EQ(result.number("/device"), 1);
  EXPECT_THAT(result.column("/rows", "calls"), ElementsAre("1", "10", "100"));
  EXPECT_THAT(result.column("/rows", "direction"), testing::Each("down"));
  EXPECT_NEAR(result.number("/rows/2/xferplan/predicted_seconds"), 100 * 10e-6, 1e-7);
  EXPECT_NEAR(result.number("/rows/2/cuda_pinned/predicted_seconds"), 100 * 10e-6, 1e-7);
  EXPECT_THAT(run({"bench", "--chunks", "10"}).out, testing::ContainsRegex("up +10 B +10 .* 100 us"));
}

TEST_F(CliBench, SaysWhenXferplanIsDisabled) {
  set_variable("XFERPLAN_DISABLE", "1");
  const Outcome outcome = run({"bench", "1MiB", "--direction", "up"});
  EXPECT_THAT(outcome.out, HasSubstr("direct (fallback: disabled)"));
  EXPECT_THAT(outcome.err, HasSubstr("XFERPLAN_DISABLE"));
}

TEST_F(CliBench, PrintsNoResultAfterAFailure) {
  gpus->fail({.call = Call::copy, .after = 20});
  const Outcome outcome = run({"bench", "1k", "--json"});
  EXPECT_EQ(outcome.status, cli::kExitFailure);
  EXPECT_EQ(outcome.out, "");
}

TEST_F(CliBench, DrawsProgressOnlyOnATerminal) {
  EXPECT_THAT(run({"bench", "1"}).err, testing::Not(HasSubstr("\r")));
  is_terminal = true;
  const Outcome outcome = run({"bench", "1", "--json"});
  EXPECT_THAT(outcome.err, testing::AllOf(HasSubstr(" 50% 1 B down"), testing::EndsWith("\r\x1b[K")));
  EXPECT_THAT(outcome.json().column("/rows", "bytes"), ElementsAre("1", "1"));
}

TEST(CliPattern, ShowsAnyByteThatIsMissingStaleOrMisplaced) {
  for (std::size_t bytes = 1; bytes <= 35; ++bytes) {
    std::vector<std::byte> memory(bytes);
    cli::write_pattern(memory, 7);
    EXPECT_TRUE(cli::holds_pattern(memory, 7));
    EXPECT_FALSE(cli::holds_pattern(memory, 8));
    for (std::size_t index = 0; index < bytes; ++index) {
      std::vector<std::byte> holed = memory;
      holed[index] = {};
      EXPECT_FALSE(cli::holds_pattern(holed, 7));
    }
    if (bytes > 8) {
      std::rotate(memory.begin(), memory.begin() + 8, memory.end());
      EXPECT_FALSE(cli::holds_pattern(memory, 7));
    }
  }
}

}  // namespace
}  // namespace xferplan::test
