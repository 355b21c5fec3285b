#include "cli/cli.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <new>
#include <xferplan/error.hpp>

#include "cli/bench/bench.hpp"
#include "cli/calibrate/calibrate.hpp"
#include "cli/doctor/doctor.hpp"
#include "cli/plan/pipeline.hpp"
#include "cli/plan/plan.hpp"
#include "cli/report/report.hpp"
#include "cli/run/run.hpp"
#include "cli/show/show.hpp"
#include "cli/verify/verify.hpp"

namespace xferplan::cli {
namespace {

std::vector<Command> all_commands() {
  return {calibrate_command(), show_command(),   with_overlap(plan_command()),
          bench_command(),     verify_command(), doctor_command(),
          report_command(),    run_command()};
}

std::string examples_text(const std::vector<std::string>& examples) {
  return fmt::format("Examples:\n  {}", fmt::join(examples, "\n  "));
}

void add_flag(CLI::App& app, const Flag& flag) {
  if (flag.value.empty()) {
    app.add_flag_callback(flag.name, [&flag] { flag.take(""); }, flag.help)->disable_flag_override();
  } else if (flag.name.starts_with('-')) {
    const auto take = [&flag](const std::string& value) {
      try {
        flag.take(value);
      } catch (const Error& error) {
        throw Error(error.code(), fmt::format("{}: {}", flag.name, error.what()));
      }
    };
    app.add_option_function<std::string>(flag.name, take, flag.help)->type_name(flag.value)->take_last();
  } else {
    const auto take = [&flag](const std::vector<std::string>& words) {
      std::for_each(words.begin(), words.end(), flag.take);
    };
    app.add_option_function<std::vector<std::string>>(flag.name, take, flag.help)->type_name(flag.value);
  }
}

/// The program starts after "--", or at the first word that is no flag. CLI11 would rewrite some of its
/// words.
std::vector<std::string> split_off_program(std::vector<std::string>& arguments) {
  const auto end = std::find_if(arguments.begin() + 1, arguments.end(), [](const std::string& word) {
    return word == "--" || !word.starts_with('-');
  });
  std::vector<std::string> program(end != arguments.end() && *end == "--" ? end + 1 : end, arguments.end());
  arguments.erase(end, arguments.end());
  return program;
}

void parse_and_run(std::vector<std::string> arguments, const Console& console) {
  const std::vector<Command> commands = all_commands();
  Session session{console};
  CLI::App app("Plans and measures copies between host memory and NVIDIA GPUs.", "xferplan");
  app.set_version_flag("--version", "xferplan " XFERPLAN_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);
  std::vector<std::string> first_examples;
  for (const Command& command : commands) {
    CLI::App& parser = *app.add_subcommand(command.name, command.summary);
    for (const Flag& flag : command.flags) {
      add_flag(parser, flag);
    }
    if (!command.runs_a_program) {
      parser.add_flag("--json", session.json, "Print the result as JSON, alone on standard output");
    } else if (!arguments.empty() && arguments.front() == command.name) {
      session.program = split_off_program(arguments);
    }
    parser.footer(examples_text(command.examples));
    first_examples.push_back(command.examples.front());
  }
  app.footer(examples_text(first_examples));

  const auto chosen = [&] {
    return std::find_if(commands.begin(), commands.end(),
                        [&](const Command& command) { return app.got_subcommand(command.name); });
  };
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& request) {
    app.exit(request, console.out, console.err);
    return;
  } catch (const CLI::ParseError& error) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("{}; see 'xferplan {}--help'", detail::one_line(error.what()),
                            chosen() != commands.end() ? chosen()->name + ' ' : ""));
  }
  if (chosen() == commands.end()) {
    throw Error(ErrorCode::invalid_argument, "no command was given; 'xferplan --help' lists them");
  }
  chosen()->run(session);
}

int exit_status(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
    case ErrorCode::out_of_range:
      return kExitBadUsage;
    case ErrorCode::no_driver:
    case ErrorCode::no_device:
      return kExitNoGpu;
    case ErrorCode::cancelled:
      return kExitInterrupted;
    default:
      return kExitFailure;
  }
}

}  // namespace

int run(const std::vector<std::string>& arguments, const Console& console) {
  const auto fail = [&console](std::string_view message, int status) {
    console.err << "xferplan: " << detail::one_line(message, message.size()) << '\n';
    return status;
  };
  try {
    parse_and_run(arguments, console);
  } catch (const Error& error) {
    return fail(error.what(), exit_status(error.code()));
  } catch (const std::bad_alloc&) {
    return fail("out of host memory; free some, or ask for a smaller size", kExitFailure);
  } catch (const std::exception& error) {
    return fail(error.what(), kExitFailure);
  }
  if (!console.out.flush()) {
    return fail("cannot write the result; check that standard output is open and has room", kExitFailure);
  }
  return 0;
}

}  // namespace xferplan::cli
