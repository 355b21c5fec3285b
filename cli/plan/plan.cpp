#include "cli/plan/plan.hpp"

#include <memory>
#include <xferplan/error.hpp>

#include "cli/common/values.hpp"

namespace xferplan::cli {
namespace {

struct PlanArguments {
  std::vector<std::string> size_words;
  Request request;
  ProfileChoice choice;
  bool explain = false;
  ShapeFlags shape_flags;
  std::optional<double> touch;
  std::optional<std::uint64_t> passes;
};

PlanResult make_plan(const PlanArguments& arguments, const Session& session) {
  const std::vector<std::size_t> sizes = parse_sizes(arguments.size_words);
  if (sizes.size() != 1) {
    throw Error(ErrorCode::invalid_argument, "plan takes one size; give it as in 'xferplan plan 700MiB'");
  }
  Request request = arguments.request;
  request.bytes = sizes.front();
  const std::optional<ShapeSpec> shape = arguments.shape_flags.spec();
  if (shape) {
    request.bytes = shape->whole_bytes(request.bytes);
    request.shape = shape->for_request(request.direction);
  }
  const ChosenPlanner chosen = arguments.choice.for_planning(session);
  PlanResult result{chosen.source, request.reuse, chosen.planner.explain(request), arguments.explain};
  result.shape = shape;
  if (arguments.touch || arguments.passes) {
    const KernelAccess access{arguments.touch.value_or(1), arguments.passes.value_or(1)};
    result.map_or_copy = {access, chosen.planner.map_or_copy(request, access)};
  }
  if (const std::optional<std::string> missing = missing_curves(chosen.source.profile, request)) {
    throw Error(ErrorCode::bad_profile, *missing);
  }
  return result;
}

}  // namespace

Command plan_command() {
  const auto owner = std::make_shared<PlanArguments>();
  PlanArguments& arguments = *owner;
  Request& request = arguments.request;
  Command command{
      .name = "plan",
      .summary = "Say what a copy would run and how long it would take; needs no GPU",
      .examples = {"xferplan plan 700MiB --explain",
                   "xferplan plan 1.5GB --direction down --memory untouched --reuse 20 --profile h200",
                   "xferplan plan 64MiB --width 16KiB --pitch 32KiB",
                   "xferplan plan 1GiB --memory pinned --touch 5% --passes 3"},
      .flags = {{"size", "SIZE", "Such as 96B, 4k, 700MiB or 1.5 GB",
                 [&](const std::string& word) { arguments.size_words.push_back(word); }},
                {"--direction", "WAY", "up (to the GPU, the default), down, device or host",
                 [&](const std::string& text) { request.direction = parse_name<Direction>(text); }},
                {"--memory", "KIND", "pageable (the default), pinned, untouched, file-mapped or managed",
                 [&](const std::string& text) { request.memory = parse_name<Memory>(text); }},
                {"--reuse", "N", "How often the buffer will be copied, for advice on pinning (default: 1)",
                 [&](const std::string& text) { request.reuse = parse_count(text); }},
                switch_flag("--copy-engines-only", "Rule out the routes that launch a kernel",
                            request.copy_engines_only),
                {"--touch", "SHARE",
                 "Map or copy, if a kernel touches this much of it, such as 25% (default: all)",
                 [&](const std::string& text) { arguments.touch = parse_fraction(text); }},
                {"--passes", "N", "Map or copy, if a kernel passes over it this often (default: 1)",
                 [&](const std::string& text) { arguments.passes = parse_count(text); }},
                arguments.choice.profile_flag("Plan for the machine of this file or shipped profile"),
                arguments.choice.device_flag(),
                switch_flag("--explain", "Add the bottleneck and the plans that lost", arguments.explain)},
      .run = [owner](const Session& session) { session.print(make_plan(*owner, session)); }};
  arguments.shape_flags.add_flags(command.flags);
  return command;
}

}  // namespace xferplan::cli
