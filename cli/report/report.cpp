#include "cli/report/report.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <fstream>
#include <memory>
#include <system_error>
#include <xferplan/error.hpp>

#include "cli/report/page.hpp"
#include "cli/common/values.hpp"
#include "engine/profiles/replace_file.hpp"

namespace xferplan::cli {
namespace {

namespace fs = std::filesystem;

struct ReportArguments {
  ProfileChoice choice;
  ProfileChoice compared;
  std::optional<fs::path> verify;
  fs::path output = "xferplan-report.html";
};

report::Verification read_verification(const fs::path& file) try {
  std::ifstream input(file);
  if (!input) throw std::system_error(errno, std::generic_category());
  if (fs::is_directory(file)) throw std::runtime_error("it is a folder");
  return report::parse_verification(input);
} catch (const std::runtime_error& error) {
  throw Error(ErrorCode::io,
              fmt::format("cannot use '{}': {}; give --verify the output of 'xferplan verify --json'",
                          file.native(), error.what()));
}

void write_report(const fs::path& file, const std::string& text) try {
  if (!detail::is_replaceable(file)) throw std::system_error(std::make_error_code(std::errc::file_exists));
  detail::replace_file(file, text);
} catch (const std::system_error& error) {
  throw Error(
      ErrorCode::io,
      fmt::format("cannot write '{}': {}; give --output a regular file in a writable folder with free space",
                  file.native(), error.code().message()));
}

ReportResult make_report(const ReportArguments& arguments, const Session& session) {
  const std::string extension = lower_case(arguments.output.extension());
  const bool is_chart = extension == ".svg";
  // This also keeps a slip from overwriting a profile.
  if (!is_chart && extension != ".html" && extension != ".htm") {
    throw Error(
        ErrorCode::invalid_argument,
        fmt::format("--output: '{}' is of no known kind; end it in .html for the report, or in .svg for its "
                    "first chart",
                    arguments.output.native()));
  }
  if (is_chart && (arguments.compared.profile || arguments.verify)) {
    throw Error(
        ErrorCode::invalid_argument,
        "an SVG file holds one profile's first chart; for --compare or --verify, end --output in .html");
  }
  const auto verification =
      arguments.verify ? std::optional(read_verification(*arguments.verify)) : std::nullopt;
  report::Subjects subjects{{arguments.choice.for_planning(session), arguments.compared.profile ? "A" : ""}};
  if (arguments.compared.profile) subjects.push_back({arguments.compared.for_planning(session), "B"});
  write_report(arguments.output,
               is_chart ? report::headline_svg(subjects.front()) : report::html_page(subjects, verification));
  return {subjects.front().source, arguments.output};
}

}  // namespace

Command report_command() {
  const auto owner = std::make_shared<ReportArguments>();
  ReportArguments& arguments = *owner;
  return {.name = "report",
          .summary = "Draw a profile's charts in one HTML file; needs no GPU",
          .examples = {"xferplan report", "xferplan report --profile h100 --compare h200 --output both.html",
                       "xferplan report --verify verify.json"},
          .flags = {arguments.choice.profile_flag("Draw this file or shipped profile, not this machine's"),
                    arguments.choice.device_flag(),
                    {"--compare", "FILE|NAME", "Draw this profile beside it",
                     [&](const std::string& text) { arguments.compared.profile = text; }},
                    {"--verify", "FILE", "Add the charts of what 'xferplan verify --json' printed",
                     [&](const std::string& text) { arguments.verify = text; }},
                    {"--output", "FILE",
                     "An .html file (default: xferplan-report.html), or .svg for the first chart alone",
                     [&](const std::string& text) { arguments.output = text; }}},
          .run = [owner](const Session& session) { session.print(make_report(*owner, session)); }};
}

std::string to_text(const ReportResult& result) {
  return fmt::format("Wrote {}, from {}\n", detail::one_line(result.file.native()),
                     file_words(result.source));
}

}  // namespace xferplan::cli
