#include "cli/plan/pipeline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <xferplan/error.hpp>

#include "cli/common/values.hpp"
#include "planner/cost/budget.hpp"
#include "base/size_text.hpp"

namespace xferplan::cli {
namespace {

/// Results are planned as whole bytes for each record of this size, so to a thousandth of the input.
constexpr std::size_t kRecordBytes = detail::kKiB;
constexpr std::size_t kMostGrowth = detail::kMaxChunkBytes / kRecordBytes;

struct OverlapArguments {
  std::vector<std::string> size_words;
  ProfileChoice choice;
  std::optional<double> rate;
  std::optional<std::size_t> result_bytes;
  std::string flag_for_copies;  ///< One that was given, if any.
};

[[noreturn]] void refuse(const std::string& message) { throw Error(ErrorCode::invalid_argument, message); }

double parse_rate(const std::string& text) {
  // A bare 20 is more likely meant as GB/s than as bytes a second.
  if (!lower_case(text).ends_with("/s")) {
    refuse(
        fmt::format("'{}' is not a rate; give a size for each second, as in 20GB/s", detail::one_line(text)));
  }
  return static_cast<double>(detail::parse_size(std::string_view(text).substr(0, text.size() - 2)));
}

PipelineResult plan_overlap(const OverlapArguments& arguments, const Session& session) {
  if (!arguments.rate) {
    refuse("--results describes a pipeline; add the kernels' rate, as in --compute 20GB/s");
  }
  if (!arguments.flag_for_copies.empty()) {
    refuse(fmt::format("{} does not apply to a pipeline; leave it out, or leave out --compute",
                       arguments.flag_for_copies));
  }
  const std::vector<std::size_t> sizes = parse_sizes(arguments.size_words);
  if (sizes.size() != 1 || sizes.front() == 0) {
    refuse("a pipeline takes one size above 0; give it as in 'xferplan plan 10GB --compute 20GB/s'");
  }
  const std::size_t bytes = sizes.front();
  const std::size_t result_bytes = arguments.result_bytes.value_or(bytes);
  if (result_bytes > bytes * kMostGrowth) {
    refuse(fmt::format("--results is more than {} times the input; give less", kMostGrowth));
  }
  const ChosenPlanner chosen = arguments.choice.for_planning(session);
  return {chosen.source, result_bytes,
          plan_pipeline(chosen.planner,
                        {.total_bytes = bytes,
                         .record_bytes = kRecordBytes,
                         .result_bytes_per_record = detail::divide_up(result_bytes * kRecordBytes, bytes),
                         .compute_bytes_per_second = arguments.rate})};
}

}  // namespace

Command with_overlap(Command plan) {
  const auto owner = std::make_shared<OverlapArguments>();
  OverlapArguments& arguments = *owner;
  const std::vector<Flag> shared{
      {"size", "", "", [&](const std::string& word) { arguments.size_words.push_back(word); }},
      arguments.choice.profile_flag(""),
      arguments.choice.device_flag()};
  // A pipeline hears the flags that it shares with a copy, and notes any other.
  for (Flag& flag : plan.flags) {
    const auto own =
        std::find_if(shared.begin(), shared.end(), [&](const Flag& it) { return it.name == flag.name; });
    flag.take = [&arguments, copy = flag,
                 hear = own != shared.end() ? own->take : nullptr](const std::string& value) {
      copy.take(value);
      if (hear) {
        hear(value);
      } else {
        arguments.flag_for_copies = copy.name;
      }
    };
  }
  plan.flags.push_back({"--compute", "RATE",
                        "Plan a pipeline instead, whose kernels take input at this rate, such as 20GB/s",
                        [&](const std::string& text) { arguments.rate = parse_rate(text); }});
  plan.flags.push_back({"--results", "SIZE",
                        "What that pipeline downloads in all (default: as much as it uploads)",
                        [&](const std::string& text) { arguments.result_bytes = detail::parse_size(text); }});
  plan.examples.emplace_back("xferplan plan 10GB --compute 20GB/s");
  plan.run = [owner, plan_copy = std::move(plan.run)](const Session& session) {
    owner->rate || owner->result_bytes ? session.print(plan_overlap(*owner, session)) : plan_copy(session);
  };
  return plan;
}

}  // namespace xferplan::cli
