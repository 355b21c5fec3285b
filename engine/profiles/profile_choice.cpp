#include "engine/profiles/profile_choice.hpp"

#include <fmt/format.h>

#include <xferplan/error.hpp>

#include "engine/profiles/profile_store.hpp"

namespace xferplan::detail {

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
      "this machine has no profile, so the cautious default is used; run `xferplan calibrate`");
  return {Profile::embedded(), {}, found.notes};
}

}  // namespace xferplan::detail
