#include "tests/cli/cli_fixture.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/units.hpp"

namespace xferplan::test {

Words FlatJson::column(const std::string& path, const std::string& key) const {
  const auto cell = [&](std::size_t index) { return path + '/' + std::to_string(index) + '/' + key; };
  Words values;
  while (contains(cell(values.size()))) {
    values.push_back(at(cell(values.size())));
  }
  return values;
}

FlatJson Outcome::json() const {
  const nlohmann::json values = nlohmann::json::parse(out).flatten();
  FlatJson flat;
  for (const auto& [path, value] : values.items()) {
    flat[path] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  return flat;
}

CliTest::CliTest() {
  for (const char* name : {"XFERPLAN_PROFILE", "XFERPLAN_MAX_THREADS", "XFERPLAN_MAX_PINNED",
                           "XFERPLAN_DISABLE", "XFERPLAN_LOG"}) {
    set_variable(name, "");
  }
  set_variable("XDG_CONFIG_HOME", path("user"));
  set_variable("XDG_CONFIG_DIRS", path("system"));
  // The OpenCL back end has no fake device, so a command would otherwise measure the machine's own.
  set_variable("OCL_ICD_VENDORS", folder.path());
  set_variable("OCL_ICD_FILENAMES", "");
  known_profile().save(path("shipped/known.toml"));
}

cli::Console CliTest::console(std::ostream& out, std::ostream& err) const {
  return {out, err, is_terminal, path("shipped"), 4 * detail::kMiB};
}

Outcome CliTest::run(const Words& arguments) const {
  std::ostringstream out;
  std::ostringstream err;
  const int status = cli::run(arguments, console(out, err));
  return {status, out.str(), err.str()};
}

FlatJson CliTest::json(Words arguments) const {
  arguments.emplace_back("--json");
  const Outcome outcome = run(arguments);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return outcome.json();
}

void CliTest::expect_refusal(const Words& arguments, int status, const std::string& text) const {
  const Outcome outcome = run(arguments);
  SCOPED_TRACE(testing::PrintToString(arguments) + ' ' + outcome.err);
  EXPECT_EQ(outcome.status, status);
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, testing::StartsWith("xferplan: "));
  EXPECT_THAT(outcome.err, testing::HasSubstr(text));
  EXPECT_THAT(outcome.err, testing::HasSubstr("; ")) << "a remedy follows the cause";
  EXPECT_EQ(std::count(outcome.err.begin(), outcome.err.end(), '\n'), 1);
}

std::string CliTest::save_known(const std::string& name) const {
  known_profile().save(path(name));
  return path(name);
}

void CliTest::set_variable(const char* name, const std::string& value) {
  variables_.erase(name);
  variables_.try_emplace(name, name, value.c_str());
}

}  // namespace xferplan::test
