#pragma once

#include <gmock/gmock.h>

#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "cli/cli.hpp"
#include "tests/planner/scratch.hpp"
#include "tests/support/fake_driver.hpp"
#include "tests/support/known_profile.hpp"

namespace xferplan::test {

using Words = std::vector<std::string>;

/// A JSON document's values by their paths, such as "/profile/gpu". Strings have no quotes.
struct FlatJson : std::map<std::string, std::string> {
  [[nodiscard]] double number(const std::string& path) const { return std::stod(at(path)); }
  /// The value at `key` in each element of the array at `path`.
  [[nodiscard]] Words column(const std::string& path, const std::string& key) const;
};

struct Outcome {
  /// Throws unless standard output holds one JSON document and nothing else.
  [[nodiscard]] FlatJson json() const;

  int status = 0;
  std::string out;
  std::string err;
};

/// Runs commands on fake GPUs, as a user with no settings. The known profile is shipped as "known".
class CliTest : public testing::Test {
 protected:
  CliTest();

  [[nodiscard]] cli::Console console(std::ostream& out, std::ostream& err) const;
  [[nodiscard]] Outcome run(const Words& arguments) const;
  /// Adds --json, and expects success.
  [[nodiscard]] FlatJson json(Words arguments) const;
  /// Expects that status, no output, and a single line with that text.
  void expect_refusal(const Words& arguments, int status, const std::string& text) const;

  [[nodiscard]] std::string path(const std::string& name) const { return folder.path() / name; }
  /// Saves the known profile under that name, and returns its path.
  [[nodiscard]] std::string save_known(const std::string& name) const;
  void set_variable(const char* name, const std::string& value);

  FakeGpus gpus{Mode::threaded};
  ScratchFolder folder;
  bool is_terminal = false;

 private:
  std::map<std::string, ScopedVariable> variables_;
};

}  // namespace xferplan::test
