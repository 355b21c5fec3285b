#include "planner/profile/profile_toml.hpp"

#include <random>
#include <string>

#include "tests/planner/errors.hpp"
#include "tests/support/known_profile.hpp"

namespace xferplan::detail {
namespace {

using test::fails_with;

const std::string kHead = R"(format = 1
calibrated = "2025-01-02T03:04:05Z"
quick = true
curves = 5
)";

const std::string kMachine = R"([machine]
gpu = "Test GPU"
cpu = "Test CPU"
pci_bus_id = "0000:3B:00.0"
driver = "13.0"
cpus = 16
)";

const std::string kHostCurve = R"([[curve]]
path = "host"
direction = "down"
memory = "file-mapped"
store = "streaming"
threads = 4
error = 0.25
pieces = [
  [0, 2.0, inf],
  [4096, 1.5, 20.0],
]
measured_us = '64:2.0 8K:1.9 2.5'
)";

std::string baselines() {
  std::string text;
  for (const std::string direction : {"up", "down"}) {
    for (const std::string memory : {"pageable", "pinned"}) {
      text += "[[curve]]\npath = 'cuda'\ndirection = '";
      text.append(direction).append("'\nmemory = '").append(memory);
      text += "'\nerror = 0\npieces = [[0, 5, 10]]\nmeasured_us = ''\n";
    }
  }
  return text;
}

/// A small profile as a person might write it.
std::string sample() { return kHead + kMachine + kHostCurve + baselines(); }

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  EXPECT_THAT(text, testing::HasSubstr(from));
  for (std::size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string canonical(const std::string& text) { return format_profile(parse_profile(text, "p.toml")); }

auto parsing(std::string text) {
  return [text = std::move(text)] { return parse_profile(text, "p.toml"); };
}

TEST(ProfileToml, ReadsEveryFieldInItsUnit) {
  const ProfileData profile = parse_profile(sample(), "p.toml");
  EXPECT_EQ(profile.calibrated, "2025-01-02T03:04:05Z");
  EXPECT_TRUE(profile.quick);
  EXPECT_FALSE(profile.borrowed);
  EXPECT_THAT(profile.machine,
              testing::FieldsAre("Test GPU", "Test CPU", "0000:3B:00.0", "13.0", 16, Backend::cuda));

  const Curve* curve = profile.find({Path::host, Direction::down, Memory::file_mapped, Store::streaming, 4});
  ASSERT_NE(curve, nullptr);
  EXPECT_EQ(curve->error, 0.25);
  EXPECT_DOUBLE_EQ(curve->seconds(4095), 2e-6);
  EXPECT_DOUBLE_EQ(curve->seconds(4096), 1.5e-6 + 4096 / 20e9);
  ASSERT_EQ(curve->measured.size(), 3);
  EXPECT_THAT(curve->measured[1], testing::FieldsAre(8192, testing::DoubleEq(1.9e-6)));
  EXPECT_THAT(curve->measured[2], testing::FieldsAre(16384, testing::DoubleEq(2.5e-6)));
}

TEST(ProfileToml, KeepsEveryCurveToFiveDigits) {
  const Profile original = test::known_profile();
  const std::string text = format_profile(original.data());
  const ProfileData copy = parse_profile(text, "p.toml");
  ASSERT_EQ(copy.curves.size(), original.data().curves.size());
  for (const auto& [key, curve] : original.data().curves) {
    for (const std::size_t bytes : {0UL, 100'000UL, 1UL << 34}) {
      EXPECT_NEAR(copy.curves.at(key).seconds(bytes), curve.seconds(bytes), 5e-5 * curve.seconds(bytes));
    }
  }
  EXPECT_EQ(format_profile(copy), text);
}

TEST(ProfileToml, KeepsAnyTextAsText) {
  ProfileData profile = parse_profile(sample(), "p.toml");
  profile.machine.gpu = "a \"GPU\" \\ 'Ü'\n[machine]\t\x01 # {}";
  EXPECT_EQ(parse_profile(format_profile(profile), "p.toml").machine.gpu, profile.machine.gpu);
}

TEST(ProfileToml, AcceptsWhatEditorsAndPeopleDoToAFile) {
  const std::string expected = canonical(sample());
  EXPECT_EQ(canonical("\xEF\xBB\xBF" + sample()), expected);
  EXPECT_EQ(canonical(replaced(sample(), "\n", "\r\n")), expected);
  EXPECT_EQ(canonical(replaced(sample(), "\n", "  # format = 9, in µs\n\n\t")), expected);
  EXPECT_EQ(canonical(kHead + baselines() + kMachine + kHostCurve), expected);
  EXPECT_EQ(canonical(replaced(sample(), "20.0", "20")), expected);
  EXPECT_EQ(canonical(replaced(sample(), "4096", "4.096e3")), expected);
  EXPECT_EQ(canonical(replaced(sample(), "'64:2.0 8K:1.9 2.5'", "'''\r\n 64:2\r\n\t8192:19e-1 16K:2.5'''")),
            expected);
  EXPECT_EQ(canonical(replaced(sample(), "cpus = 16", "cpus = 16\nrack = 'B7'")), expected);
}

TEST(ProfileToml, RefusesEveryTruncation) {
  const std::string text = canonical(sample());
  // Only the last line break can go unnoticed, and it holds nothing.
  for (std::size_t length = 0; length + 1 < text.size(); ++length) {
    EXPECT_THAT(parsing(text.substr(0, length)), fails_with(ErrorCode::bad_profile, "p.toml")) << length;
  }
}

TEST(ProfileToml, NamesTheDamagedValueAndItsLine) {
  struct Damage {
    std::string_view from;
    std::string_view to;
    std::string_view message;
  };
  for (const Damage& damage : std::initializer_list<Damage>{
           {"format = 1", "format = 0", "line 1: 'format'"},
           {"format = 1", "format = -1e91", "line 1: 'format'"},
           {"format = 1", "format = nan", "line 1: 'format'"},
           {"format = 1", "format = '1'", "line 1: 'format' must be a number"},
           {"format = 1", "", "'format' is missing"},
           {"quick = true", "quick = 1", "line 3: 'quick' must be true or false"},
           {"curves = 5", "curves = 6", "line 4: 'curves' is 6, but the file holds 5"},
           {"[machine]", "machine = 1", "line 5: 'machine' must be a table"},
           {"\"13.0\"", "13.0", "line 9: 'driver' must be text"},
           {"cpus = 16", "cpus = 16 µ", "a ? stands for any character beyond ASCII"},
           {"cpus = 16", "cpüs = 16", "line 10: "},
           {"cpus = 16", "é = 16", "line 10: it starts with a character beyond ASCII"},
           {"\"13.0\"", "\"\"\"\\\n é\"\"\"", "line 10: it starts with"},
           {"cpus = 16", "cpus = 0", "line 10: 'cpus'"},
           {"\"host\"", R"("ho\nst")", "line 12: 'path' is \"ho?st\", but must be one of cuda,"},
           {"\"streaming\"", "\"Streaming\"", "line 15: 'store'"},
           {"threads = 4", "threads = 2.5", "line 16: 'threads' must be a whole number"},
           {"threads = 4", "", "'threads' is missing"},
           {"error = 0.25", "error = nan", "line 17: 'error'"},
           {"error = 0.25", "error = 0,25", "line 17: "},
           {"[0, 2.0,", "[0, -2.0,", "line 19: 'latency_us'"},
           {"[0, 2.0,", "[0, inf,", "line 19: 'latency_us'"},
           {"[0, 2.0,", "[0, nan,", "line 19: 'latency_us'"},
           {"20.0", "0", "line 20: 'gb_per_s'"},
           {"20.0", "20,5", "line 20: 'pieces' must hold [from_bytes, latency_us, gb_per_s]"},
           {"[0, 2.0, inf]", "0", "line 19: 'pieces' must hold [from_bytes, latency_us, gb_per_s]"},
           {"[0, 2.0,", "[1, 2.0,", "line 19: 'from_bytes' must be 0"},
           {"4096", "0", "line 20: 'from_bytes' must rise"},
           {"4096", "1e30", "line 20: 'from_bytes'"},
           {"64:2.0", "64", "line 22: 'measured_us' holds '64', but"},
           {"64:2.0", "64K", "line 22: 'measured_us' holds '64K', but"},
           {"64:2.0", "64:", "line 22: 'measured_us' holds '64:', but"},
           {"64:2.0", "64:2,0", "line 22: 'measured_us' holds '64:2,0', but"},
           {"64:2.0", "64:nan", "line 22: 'measured_us' holds '64:nan', but"},
           {"64:2.0", "64:-2", "line 22: 'measured_us' holds '64:-2', but"},
           {"8K", "17592186044417M", "line 22: 'measured_us' holds '17592186044417M:1.9', but"},
           {"64:2.0", "1M:2.0", "line 22: 'measured_us' must be in order"},
           {"Test GPU", "", "line 6: 'gpu' must not be empty"},
           {"Test CPU", " ", "line 7: 'cpu' must not be empty"},
           {"\n", "\r", "line 1: it ends in CR alone"},
           {"[0, 5, 10]", "", "at least one piece"},
           {"'pinned'", "'pageable'", "repeats an earlier one"},
           {"'pinned'", "'untouched'", R"(direction = "up" and memory = "pinned")"},
       }) {
    EXPECT_THAT(parsing(replaced(sample(), damage.from, damage.to)),
                fails_with(ErrorCode::bad_profile, damage.message));
  }
}

TEST(ProfileToml, SkipsWhatALaterReleaseMayAdd) {
  const std::string later_curves =
      "[[curve]]\npath = 'teleport'\nwarp = 9\n" + replaced(kHostCurve, "streaming", "quantum");
  const std::string text = "mood = 'good'\n" + replaced(kHead, "curves = 5", "curves = 7") + kMachine +
                           "sockets = 2\n[constants]\nnew_cost_us = 3\n[later]\nkey = 1\n" + later_curves +
                           kHostCurve + "note = 'new'\n" + baselines();
  EXPECT_EQ(canonical(text), canonical(sample()));
  EXPECT_EQ(parse_profile(text, "p.toml").skipped_curves, 2);
}

TEST(ProfileToml, ConstantsHaveDefaultsAndSurviveSaving) {
  EXPECT_EQ(parse_profile(sample(), "p.toml").constants, Constants{});
  const auto with = [](const std::string& line) {
    return kHead + kMachine + "[constants]\n" + line + kHostCurve + baselines();
  };
  EXPECT_EQ(parse_profile(canonical(with("cold_examine_us = 12.5\n")), "p.toml").constants,
            Constants{.cold_examine_us = 12.5});
  EXPECT_THAT(parsing(with("cold_examine_us = -1\n")),
              fails_with(ErrorCode::bad_profile, "'cold_examine_us'"));
}

TEST(ProfileToml, NamesThePathsThatItLacks) {
  EXPECT_THAT(parse_profile(sample(), "p.toml").missing_paths(),
              testing::AllOf(testing::Contains("kernel"), testing::Not(testing::Contains("host"))));
}

TEST(ProfileToml, TellsANewerFormatFromDamage) {
  for (const std::string& text : {replaced(sample(), "format = 1", "format = 2"),
                                  std::string("\xEF\xBB\xBF\"format\" = 2\r\n"), std::string("format = 1e91"),
                                  std::string("# the format is new\n  format=2 # so\nlater = {syntax\n")}) {
    EXPECT_THAT(parsing(text), fails_with(ErrorCode::newer_profile, "upgrade xferplan")) << text;
  }
}

TEST(ProfileToml, RefusesOtherKindsOfFile) {
  const std::string deep_key = replaced(std::string(100'000, 'a'), "a", "a.") + "a = 1";
  for (const std::string& text :
       {std::string(), std::string("{\"format\": 1}"), std::string("[package]\nname = 'x'"),
        std::string(4096, '\0'), "a = " + std::string(10'000, '['), deep_key}) {
    EXPECT_THAT(parsing(text), fails_with(ErrorCode::bad_profile, "xferplan calibrate"));
  }
}

TEST(ProfileToml, AnyChangedByteIsRefusedOrGivesAWholeProfile) {
  const std::string whole = sample();
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string text = whole;
    text[random() % text.size()] = static_cast<char>(random());
    try {
      const std::size_t skipped = parse_profile(text, "p.toml").skipped_curves;
      EXPECT_EQ(parse_profile(canonical(text), "p.toml").curves.size() + skipped, 5);
    } catch (const Error& error) {
      EXPECT_THAT(error.code(), testing::AnyOf(ErrorCode::bad_profile, ErrorCode::newer_profile));
      EXPECT_THAT(error.what(), testing::Not(testing::HasSubstr("\n")));
    }
  }
}

TEST(ProfileToml, WhatAStalledMachineMeasuredCanBeReadBack) {
  ProfileData profile = test::known_profile().data();
  Curve& curve = profile.curves.begin()->second;
  curve.error = 187;
  curve.segments.front().seconds_per_byte = 4e-3;
  const Curve read = parse_profile(format_profile(profile), "stalled.toml").curves.begin()->second;
  EXPECT_EQ(read.error, 100);
  EXPECT_DOUBLE_EQ(read.segments.front().seconds_per_byte, 1e-3);
}

}  // namespace
}  // namespace xferplan::detail
