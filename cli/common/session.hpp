#pragma once

#include <functional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "cli/cli.hpp"
#include "base/one_line.hpp"

namespace xferplan::cli {

/// One run of a command: where its output goes, and in which form.
struct Session {
  /// Each kind of result has a to_text() and a to_json(), both in render/.
  template <typename Result>
  void print(const Result& result) const {
    console.out << (json ? to_json(result) : to_text(result));
  }

  void note(std::string_view text) const {
    console.err << "xferplan: note: " << detail::one_line(text, text.size()) << '\n';
  }

  const Console& console;
  bool json = false;
  std::vector<std::string> program = {};  ///< With its arguments, for a command that runs one.
};

/// A flag or an operand, described without CLI11, which is slow to compile.
struct Flag {
  std::string name;   ///< "--reuse". Without dashes, it takes all the operands, one at a time.
  std::string value;  ///< The value's name in the help. Empty for a switch.
  std::string help;
  std::function<void(const std::string&)> take;  ///< Throws Error for a bad value.
};

/// A new command is a file in commands/ that returns one of these, and a row in cli.cpp.
struct Command {
  std::string name;
  std::string summary;
  std::vector<std::string> examples;
  std::vector<Flag> flags;                  ///< All but --json and --help.
  std::function<void(const Session&)> run;  ///< Owns what the flags write to. Throws Error.
  /// A program's command line follows its flags, which are all switches. It has no --json.
  bool runs_a_program = false;
};

}  // namespace xferplan::cli
