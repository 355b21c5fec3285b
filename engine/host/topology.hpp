#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>
#include <xferplan/limits.hpp>
#include <xferplan/profile.hpp>

#include "engine/device/driver.hpp"
#include "engine/host/environment.hpp"
#include "engine/staging/stager.hpp"
#include "planner/profile/profile_data.hpp"

namespace xferplan::detail {

/// One GPU and the part of the machine that this process may use with it.
struct Topology {
  /// Of the current GPU by default. Throws Error: no_device if there is no such GPU.
  [[nodiscard]] static Topology survey(Driver& driver, std::optional<int> device);

  /// The limits, with their defaults, cut to the process's CPUs.
  [[nodiscard]] Placement placement(const Limits& limits) const;

  int device = 0;
  GpuInfo gpu;
  Machine machine;        ///< Its `cpus` is how many threads may run at once.
  std::vector<int> cpus;  ///< Those allowed, on the GPU's NUMA node if any are.
};

/// The device, if it exists, or the current one. Throws Error: no_device.
[[nodiscard]] int checked_device(Driver& driver, std::optional<int> device);

struct ChosenProfile {
  Profile profile;
  std::filesystem::path file;      ///< Empty for the embedded default.
  std::vector<std::string> notes;  ///< What the user should know about the choice.
};

/// XFERPLAN_PROFILE, then the installed profile of this machine, then the embedded one.
/// Throws only if a profile that was named cannot be loaded.
[[nodiscard]] ChosenProfile choose_profile(const Machine& machine, const Environment& environment);

}  // namespace xferplan::detail
