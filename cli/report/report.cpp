#include "cli/report/report.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <fstream>
#include <system_error>
#include <xferplan/error.hpp>

#include "cli/common/values.hpp"
#include "cli/common/words.hpp"
#include "cli/report/page.hpp"
#include "engine/profiles/replace_file.hpp"

namespace xferplan::cli {
namespace {

namespace fs = std::filesystem;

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

}  // namespace

ReportResult make_report(const ReportArguments& arguments, const Session& session) {
  const std::string extension = lower_case(arguments.output.extension());
  const bool is_chart = extension == ".svg";
  // This also keeps a typing mistake from overwriting a profile.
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

std::string to_text(const ReportResult& result) {
  return fmt::format("Wrote {}, from {}\n", detail::one_line(result.file.native()),
                     file_words(result.source));
}

}  // namespace xferplan::cli
