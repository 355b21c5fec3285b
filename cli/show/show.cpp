#include "cli/show/show.hpp"

#include <memory>

namespace xferplan::cli {

Command show_command() {
  const auto choice = std::make_shared<ProfileChoice>();
  return {.name = "show",
          .summary = "Print a profile's speeds, and the sizes at which the best route changes",
          .examples = {"xferplan show", "xferplan show --profile h200"},
          .flags = {choice->profile_flag("Show this file or shipped profile, not this machine's"),
                    choice->device_flag()},
          .run = [choice](const Session& session) {
            const ChosenPlanner chosen = choice->for_planning(session);
            session.print(ShowResult{chosen.source, overview(chosen.planner)});
          }};
}

}  // namespace xferplan::cli
