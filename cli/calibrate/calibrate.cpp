#include "cli/calibrate/calibrate.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <memory>
#include <numeric>
#include <xferplan/calibrate.hpp>
#include <xferplan/context.hpp>
#include <xferplan/error.hpp>

#include "base/clock.hpp"
#include "calibrate/fit/calibration.hpp"
#include "cli/common/interrupt.hpp"
#include "cli/common/progress_bar.hpp"
#include "cli/common/values.hpp"
#include "engine/host/topology.hpp"
#include "engine/profiles/profile_store.hpp"

namespace xferplan::cli {
namespace {

namespace fs = std::filesystem;

struct CalibrateArguments {
  bool quick = false;
  bool all_devices = false;
  std::optional<int> device;
  std::optional<fs::path> output;
};

std::vector<int> devices_of(const CalibrateArguments& arguments) {
  detail::Driver& driver = detail::system_driver();
  if (!arguments.all_devices) {
    return {detail::checked_device(driver, arguments.device)};
  }
  std::vector<int> devices(static_cast<std::size_t>(driver.device_count()));
  std::iota(devices.begin(), devices.end(), 0);
  if (arguments.output && devices.size() > 1) {
    throw Error(ErrorCode::invalid_argument,
                "--output holds the profile of one GPU; choose one with --device N, or leave --output out");
  }
  return devices;
}

/// Saving would fail too, but only after the measurements, and lose them.
void check_writable(const fs::path& file) {
  std::error_code unreadable;
  if (!file.has_filename() || (fs::exists(file, unreadable) && !fs::is_regular_file(file, unreadable))) {
    throw Error(ErrorCode::io,
                fmt::format("cannot write profile '{}': it is not a regular file; name a file, such as "
                            "profile.toml",
                            file.native()));
  }
  fs::path folder = fs::absolute(file).parent_path();
  while (!fs::exists(folder, unreadable) && folder.has_relative_path()) {
    folder = folder.parent_path();
  }
  if (!fs::is_directory(folder, unreadable) || access(folder.c_str(), W_OK | X_OK) != 0) {
    throw Error(ErrorCode::io,
                fmt::format("cannot write profile '{}': {} is not a writable folder; choose another file "
                            "with --output",
                            file.native(), folder.native()));
  }
}

struct Measurement {
  Profile profile;
  bool ran_out_of_time = false;
};

Measurement measure(int device, bool quick, const Session& session) {
  bool ran_out_of_time = false;
  ProgressBar bar(session.console);
  const auto progress = [&](double fraction, std::string_view step) {
    bar.show(fraction, fmt::format("GPU {}: {}", device, step));
    ran_out_of_time = step == detail::kOutOfTimeStep;
    return !InterruptWatch::raised();
  };
  try {
    Profile profile = calibrate({.device = device, .quick = quick, .progress = progress});
    if (!InterruptWatch::raised()) {
      return {std::move(profile), ran_out_of_time};
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::cancelled) {
      throw;
    }
  }
  throw Error(ErrorCode::cancelled,
              fmt::format("interrupted, so the profile of GPU {} is as it was; run calibrate again", device));
}

CalibrateResult calibrate_devices(const CalibrateArguments& arguments, const Session& session) {
  const InterruptWatch watch;
  const detail::Environment environment = detail::Environment::read();
  CalibrateResult result;
  for (const int device : devices_of(arguments)) {
    const fs::path file =
        arguments.output
            ? *arguments.output
            : detail::user_profile_path(detail::Topology::survey(detail::system_driver(), device).machine);
    check_writable(file);
    const detail::Clock::time_point start = detail::Clock::now();
    const auto [profile, ran_out_of_time] = measure(device, arguments.quick, session);
    profile.save(file);
    if (ran_out_of_time) {
      session.note(
          fmt::format("time ran out before some of GPU {}'s curves were measured, so the routes that need "
                      "them will not be chosen; calibrate {}",
                      device, arguments.quick ? "without --quick" : "again when the machine is idle"));
    }
    result.devices.push_back({.device = device,
                              .elapsed_seconds = detail::seconds_since(start),
                              .source = {profile, file},
                              .paths = overview(Context({.device = device, .profile = profile}).planner())});
  }
  if (arguments.output) {
    session.note("to have programs use this profile, set XFERPLAN_PROFILE to its path");
  } else if (environment.profile) {
    session.note("XFERPLAN_PROFILE is set, and comes before the installed profile; unset it to use this one");
  }
  return result;
}

}  // namespace

Command calibrate_command() {
  const auto owner = std::make_shared<CalibrateArguments>();
  CalibrateArguments& arguments = *owner;
  return {.name = "calibrate",
          .summary = "Measure this machine and install its profile",
          .examples = {"xferplan calibrate", "xferplan calibrate --quick --device 1 --output node.toml"},
          .flags = {switch_flag("--quick", "Take fewer samples, in at most 5 seconds", arguments.quick),
                    {"--device", "N|all", "The GPU, as CUDA counts them, or each in turn (default: 0)",
                     [&](const std::string& text) {
                       arguments.all_devices = lower_case(text) == "all";
                       if (!arguments.all_devices) {
                         arguments.device = parse_device(text);
                       }
                     }},
                    {"--output", "FILE", "Write the profile here instead of installing it",
                     [&](const std::string& text) { arguments.output = text; }}},
          .run = [owner](const Session& session) { session.print(calibrate_devices(*owner, session)); }};
}

}  // namespace xferplan::cli
