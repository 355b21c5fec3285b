#include "engine/profiles/profile_choice.hpp"

#include <fmt/format.h>

#include <xferplan/error.hpp>

#include "engine/host/copy_loops.hpp"
#include "engine/profiles/profile_store.hpp"

namespace xferplan::detail {
namespace {

/// Only streaming stores behave alike on all CPUs' caches. The others are kept for CPUs like the measured
/// one.
Profile embedded_for_this_cpu() {
  if (can_demote()) {
    return Profile::embedded();
  }
  const auto data = std::make_shared<ProfileData>(Profile::embedded().data());
  std::erase_if(data->curves, [](const auto& curve) {
    return curve.first.path == Path::host && curve.first.store != Store::streaming;
  });
  return Profile(data);
}

}  // namespace

ChosenProfile choose_profile(const Machine& machine, const Environment& environment) {
  if (environment.profile) {
    try {
      Profile named = Profile::load(*environment.profile);
      return {named, *environment.profile, profile_caveats(named.data().machine, machine)};
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("XFERPLAN_PROFILE: {}", error.what()));
    }
  }
  FoundProfile found = find_profile(machine);
  if (found.profile) {
    return {*found.profile, found.file, found.notes};
  }
  found.notes.emplace_back(
      "this machine has no profile, so the first copies are planned for another; run `xferplan calibrate`");
  return {embedded_for_this_cpu(), {}, found.notes};
}

}  // namespace xferplan::detail
