#include "engine/host/environment.hpp"

#include <array>

#include "base/units.hpp"
#include "tests/planner/errors.hpp"
#include "tests/planner/scratch.hpp"

namespace xferplan::detail {
namespace {

using test::ScopedVariable;

/// Reads an environment in which only this variable is set.
Environment read_with(const char* name, const char* value) {
  const std::array<ScopedVariable, 5> unset{{{"XFERPLAN_PROFILE", nullptr},
                                             {"XFERPLAN_MAX_THREADS", nullptr},
                                             {"XFERPLAN_MAX_PINNED", nullptr},
                                             {"XFERPLAN_DISABLE", nullptr},
                                             {"XFERPLAN_LOG", nullptr}}};
  const ScopedVariable set(name, value);
  return Environment::read();
}

void expect_refused(const char* name, std::initializer_list<const char*> values) {
  for (const char* value : values) {
    EXPECT_THAT([=] { return read_with(name, value); }, test::fails_with(ErrorCode::invalid_argument, name))
        << value;
  }
}

TEST(Environment, AnEmptyVariableCountsAsUnset) {
  for (const char* name :
       {"XFERPLAN_PROFILE", "XFERPLAN_MAX_THREADS", "XFERPLAN_MAX_PINNED", "XFERPLAN_LOG"}) {
    const Environment read = read_with(name, "");
    EXPECT_FALSE(read.profile || read.limits.max_threads || read.limits.max_pinned_bytes) << name;
    EXPECT_FALSE(read.disable || read.log) << name;
  }
}

TEST(Environment, TakesTheProfilesPathAsItIs) {
  EXPECT_EQ(read_with("XFERPLAN_PROFILE", " my $HOME/ü.toml").profile, " my $HOME/ü.toml");
}

TEST(Environment, ReadsLimits) {
  EXPECT_EQ(read_with("XFERPLAN_MAX_THREADS", " 12\r\n").limits.max_threads, 12);
  EXPECT_EQ(read_with("XFERPLAN_MAX_PINNED", "16 MiB").limits.max_pinned_bytes, 16 * kMiB);
  EXPECT_EQ(read_with("XFERPLAN_MAX_PINNED", "0").limits.max_pinned_bytes, 0);
}

TEST(Environment, ReadsSwitchesInAnyCase) {
  for (const char* on : {"1", "true", "YES", " On "}) {
    EXPECT_TRUE(read_with("XFERPLAN_DISABLE", on).disable) << on;
    EXPECT_TRUE(read_with("XFERPLAN_LOG", on).log) << on;
  }
  for (const char* off : {"0", "False", "no", "OFF", " "}) {
    EXPECT_FALSE(read_with("XFERPLAN_DISABLE", off).disable) << off;
  }
}

TEST(Environment, NamesTheVariableThatIsWrong) {
  expect_refused("XFERPLAN_MAX_THREADS", {"0", "-1", "2.5", "4 threads", "all", "99999999999", "1\n2"});
  expect_refused("XFERPLAN_MAX_PINNED", {"lots", "-1", "1,5GB", "1PB"});
  expect_refused("XFERPLAN_DISABLE", {"2", "maybe"});
  expect_refused("XFERPLAN_LOG", {"debug"});
}

TEST(Environment, FillsOnlyTheLimitsThatWereLeftUnset) {
  Environment environment;
  environment.limits = {.max_threads = 3, .max_pinned_bytes = kMiB};
  EXPECT_THAT(environment.under({.max_threads = 8}), testing::FieldsAre(8, kMiB, std::nullopt));
  EXPECT_THAT(environment.under({.max_pinned_bytes = 0}), testing::FieldsAre(3, 0, std::nullopt));
}

}  // namespace
}  // namespace xferplan::detail
