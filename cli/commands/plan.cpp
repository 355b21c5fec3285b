#include "cli/commands/plan.hpp"

#include <memory>
#include <xferplan/error.hpp>

#include "cli/values.hpp"

namespace xferplan::cli {
namespace {

struct PlanArguments {
  std::vector<std::string> size_words;
  Request request;
  ProfileChoice choice;
  bool explain = false;
};

PlanResult make_plan(const PlanArguments& arguments, const Session& session) {
  const std::vector<std::size_t> sizes = parse_sizes(arguments.size_words);
  if (sizes.size() != 1) {
    throw Error(ErrorCode::invalid_argument, "plan takes one size; give it as in 'xferplan plan 700MiB'");
  }
  Request request = arguments.request;
  request.bytes = sizes.front();
  const ChosenPlanner chosen = arguments.choice.for_planning(session);
  return {chosen.source, request.reuse, chosen.planner.explain(request), arguments.explain};
}

}  // namespace

Command plan_command() {
  const auto owner = std::make_shared<PlanArguments>();
  PlanArguments& arguments = *owner;
  Request& request = arguments.request;
  return {
      .name = "plan",
      .summary = "Say what a copy would run and how long it would take; needs no GPU",
      .examples = {"xferplan plan 700MiB --explain",
                   "xferplan plan 1.5GB --direction down --memory untouched --reuse 20 --profile h200"},
      .flags = {{"size", "SIZE", "Such as 96B, 4k, 700MiB or 1.5 GB",
                 [&](const std::string& word) { arguments.size_words.push_back(word); }},
                {"--direction", "WAY", "up (to the GPU, the default), down, device or host",
                 [&](const std::string& text) { request.direction = parse_name<Direction>(text); }},
                {"--memory", "KIND", "pageable (the default), pinned, untouched, file-mapped or managed",
                 [&](const std::string& text) { request.memory = parse_name<Memory>(text); }},
                {"--reuse", "N", "How often the buffer will be copied, for advice on pinning (default: 1)",
                 [&](const std::string& text) { request.reuse = parse_count(text); }},
                arguments.choice.profile_flag("Plan for the machine of this file or shipped profile"),
                arguments.choice.device_flag(),
                switch_flag("--explain", "Add the bottleneck and the plans that lost", arguments.explain)},
      .run = [owner](const Session& session) { session.print(make_plan(*owner, session)); }};
}

}  // namespace xferplan::cli
