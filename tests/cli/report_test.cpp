#include <iterator>

#include "cli/report/figures.hpp"
#include "tests/cli/cli_fixture.hpp"

namespace xferplan::test {
namespace {

namespace report = cli::report;
using detail::kGiB;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

report::Subject known_subject() { return {{{known_profile(), {}}, Planner(known_profile())}, ""}; }

TEST(ReportFigures, BandwidthIsThePlannersAndTheDotsAreTheProfiles) {
  const report::Subject subject = known_subject();
  const report::Plot plot = report::unpinned_plot(subject, Direction::down, Memory::untouched);
  const Plan plan = subject.planner.plan({kGiB, Direction::down, Memory::untouched});
  ASSERT_EQ(plot.series.size(), 3);
  EXPECT_DOUBLE_EQ(plot.series[0].line.back().x, kGiB);
  EXPECT_NEAR(plot.series[0].line.back().y, kGiB / plan.predicted_seconds / 1e9, 1e-6);
  EXPECT_TRUE(plot.series[0].dots.empty()) << "a prediction has no measurements";
  EXPECT_NEAR(plot.series[1].dots.back().y, 1.25, 0.01);
  EXPECT_NEAR(plot.series[2].line.back().y, 50, 0.1);
  EXPECT_NEAR(report::gain_plot(subject, Direction::down).series[2].line.back().y,
              plan.baseline_seconds / plan.predicted_seconds, 1e-6);
}

TEST(ReportFigures, GridsShowThePlannersChoices) {
  const report::Subject subject = known_subject();
  const report::Grid routes = report::route_grid(subject, Direction::up);
  EXPECT_THAT(routes.rows.front().cells.front().tip, HasSubstr("4 KiB, direct"));
  EXPECT_THAT(routes.rows.front().cells.back().tip, HasSubstr("256 MiB, staged: 8 threads"));

  const report::Grid tuning = report::tuning_grid(subject, Direction::up);
  Words outlined;
  for (const auto& [threads, cells] : tuning.rows) {
    ASSERT_EQ(cells.size(), tuning.columns.size());
    for (const report::Grid::Cell& cell : cells) {
      if (cell.outlined) outlined = {threads, cell.text};
    }
  }
  const Plan chosen = subject.planner.plan({report::kTuningBytes});
  ASSERT_EQ(outlined.size(), 2);
  EXPECT_EQ(outlined[0], std::to_string(chosen.threads));
  EXPECT_NEAR(std::stod(outlined[1]), report::kTuningBytes / chosen.predicted_seconds / 1e9, 0.5);
}

TEST(ReportFigures, MarksLieWhereTheAxesSay) {
  report::Plot plot{"", report::size_axis(1024, 16384), report::linear_axis("", "", 55), {{"only"}}};
  EXPECT_EQ(plot.y.ticks.back().label, "60");
  plot.series[0].dots = {{4096, 30, "middle"}, {1, 30, "outside"}};
  // The axes run from 50 to 412, and from 265 up to 50.
  EXPECT_THAT(report::draw(plot).elements,
              AllOf(HasSubstr(R"(cx="231.0" cy="157.5" r="3"><title>middle)"), Not(HasSubstr("outside"))));
}

class CliReport : public CliTest {
 protected:
  CliReport() { gpus->go_missing(ErrorCode::no_driver); }

  [[nodiscard]] std::string contents(const std::string& name) const {
    std::ifstream file(path(name));
    return {std::istreambuf_iterator<char>(file), {}};
  }

  [[nodiscard]] std::string written(Words flags, const std::string& name = "out/report.html") const {
    flags.insert(flags.begin(), {"report", "--output", path(name)});
    EXPECT_EQ(json(flags).at("/file"), path(name));
    EXPECT_THAT(contents(name), Not(testing::ContainsRegex("[ \"M]-?(nan|inf)[ \"]")));
    return contents(name);
  }

  /// Made up, in the form of `xferplan verify --json`.
  std::string verification =
      R"({"median_error": 0.04, "p95_error": 0.125, "mean_regret": 0.02, "max_regret": 0.5,
    "noise_floor": 0.01, "seed": 18446744073709551615, "later": [], "cases": [{"request": "<script>3 MiB", "bytes": 3145728,
    "direction": "up", "memory": "pageable", "form": "<script>", "route": "<script>", "predicted_seconds": 0.0001,
    "measured_seconds": 0.00015, "best_seconds": 0.0001, "error": 0.333, "regret": 0.5}]})";
};

TEST_F(CliReport, HoldsEveryChartAndNeedsNothingElse) {
  folder.write("verify.json", verification);
  const std::string h200 = XFERPLAN_SOURCE_DIR "/profiles/h200.toml";
  const std::string page =
      written({"--profile", "known", "--verify", path("verify.json"), "--compare", h200});
  for (const char* text : {"A: Fake GPU", "B: NVIDIA H200", "B: Downloads, untouched memory", "Gain over",
                           "Which route wins", "Chunk size against threads", "Predicted against measured",
                           "seed 18446744073709551615", "12.5% at the 95th", "<td>150 us</td>"}) {
    EXPECT_NE(page.find(text), std::string::npos) << text;
  }
  for (const char* text : {"<script", "src=", "href=", "url(", "//", "nothing to show"}) {
    EXPECT_EQ(page.find(text), std::string::npos) << text;
  }
}

TEST_F(CliReport, KeepsAProfilesTextAsText) {
  detail::ProfileData data = known_profile_data();
  data.machine.gpu = data.machine.cpu = data.machine.driver = "<x y=\"&{}\x01";
  profile_of(data).save(path("<x y.toml"));
  for (const char* name : {"report.html", "chart.svg"}) {
    EXPECT_THAT(written({"--profile", path("<x y.toml")}, name),
                AllOf(HasSubstr("&#60;x y=&#34;&#38;{}?"), Not(HasSubstr("<x"))));
  }
  EXPECT_THAT(contents("chart.svg"), AllOf(testing::StartsWith("<svg xmlns="), HasSubstr("fitted model")));
}

TEST_F(CliReport, NoOutputHoldsWhatATerminalObeysOrXmlForbids) {
  detail::ProfileData data = known_profile_data();
  data.machine.gpu = data.machine.cpu = data.machine.driver = data.calibrated = "\u00e9\u009b\uffff";
  const std::string file = path("\u009b\uffff\xff.toml");
  profile_of(data).save(file);
  const auto is_clean = Not(testing::AnyOf(HasSubstr("\x9b"), HasSubstr("\uffff"), HasSubstr("\xff")));
  for (const std::string& text :
       {written({"--profile", file}), written({"--profile", file}, "chart.svg"),
        run({"show", "--profile", file}).out, run({"plan", "1M", "--profile", file}).out}) {
    EXPECT_THAT(text, AllOf(is_clean, HasSubstr("\u00e9??")));
  }
  const Outcome as_json = run({"show", "--profile", file, "--json"});
  EXPECT_THAT(as_json.out, is_clean);
  EXPECT_EQ(as_json.json().at("/profile/gpu"), data.machine.gpu);
  EXPECT_THAT(run({"show", "--profile", file + "x"}).err, AllOf(is_clean, HasSubstr("???.tomlx")));
}

TEST_F(CliReport, DrawsWhatABareProfileOrTightLimitsLeave) {
  detail::ProfileData data = known_profile_data();
  std::erase_if(data.curves, [](const auto& entry) {
    const detail::CurveKey& key = entry.first;
    return key.path != detail::Path::cuda || key.direction > Direction::down || key.memory > Memory::pinned;
  });
  data.curves.begin()->second.measured.front().seconds = 0;
  profile_of(data).save(path("bare.toml"));
  EXPECT_THAT(written({"--profile", path("bare.toml")}), HasSubstr("in GB/s: nothing to show"));
  for (const char* limit : {"0", "1MiB"}) {
    set_variable("XFERPLAN_MAX_PINNED", limit);
    EXPECT_THAT(written({}), HasSubstr("the embedded default"));
  }
}

TEST_F(CliReport, RefusesBadInputAndKeepsTheOldFile) {
  folder.write("old.html", "old");
  const auto refuse = [&](const std::string& flag, const std::string& value, int status,
                          const std::string& text) {
    expect_refusal({"report", "--profile", "known", "--output", path("old.html"), flag, value}, status, text);
  };
  const auto with = [&](const std::string& from, const std::string& to) {
    return std::string(verification).replace(verification.find(from), from.size(), to);
  };
  for (const auto& [text, cause] : std::map<std::string, std::string>{
           {"", "cut short"},
           {verification.substr(0, verification.size() - 1), "cut short"},
           {std::string(100000, '[') + std::string(100000, ']'), "'median_error'"},
           {with("0.125", "\"high\""), "'p95_error'"},
           {with("0.00015", "-1"), "'measured_seconds'"},
           {with("3145728", "1e300"), "'bytes'"},
           {with("\"request\"", "\"other\""), "'request'"},
           {with("\"cases\": [", R"("cases": [], "other": [)"), "'cases'"}}) {
    folder.write("verify.json", text);
    refuse("--verify", path("verify.json"), cli::kExitFailure, cause);
  }
  refuse("--verify", path("absent.json"), cli::kExitFailure, "No such file");
  refuse("--verify", path("shipped"), cli::kExitFailure, "a folder");
  refuse("--compare", "absent", cli::kExitFailure, "'absent'");
  refuse("--output", path("shipped/known.toml"), cli::kExitBadUsage, ".html");
  refuse("--output", path("old.html/new.html"), cli::kExitFailure, "cannot write");
  std::filesystem::create_directory(path("folder.html"));
  refuse("--output", path("folder.html"), cli::kExitFailure, "regular file");
  expect_refusal({"report", "--compare", "known", "--output", path("a.svg")}, cli::kExitBadUsage,
                 "one profile");
  EXPECT_EQ(contents("old.html"), "old");
}

}  // namespace
}  // namespace xferplan::test
