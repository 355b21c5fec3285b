#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/size_text.hpp"
#include "base/units.hpp"
#include "cli/common/table.hpp"
#include "cli/common/words.hpp"
#include "cli/plan/pipeline.hpp"

namespace xferplan::cli {
namespace {

using detail::format_seconds;
using detail::format_size;

constexpr std::size_t kMostChunksDrawn = 6;
constexpr double kColumns = 60;

/// Draws a row for each stage, in which a chunk's number is repeated for as long as the chunk takes.
std::string timeline(const PipelinePlan& plan) {
  const std::size_t chunks =
      std::min(kMostChunksDrawn, detail::divide_up(plan.bytes, plan.settings.chunk_bytes));
  if (chunks == 1) {
    return "\nIt fits in one chunk, so nothing overlaps.\n";
  }
  const double seconds = static_cast<double>(chunks - 1) * plan.period_seconds + plan.upload_seconds +
                         plan.compute_seconds + plan.download_seconds;
  const auto column = [&](double time) {
    return static_cast<std::size_t>(std::lround(time / seconds * kColumns));
  };
  std::vector<Row> rows;
  double stage_start = 0;
  for (const auto& [stage, duration] : {std::pair{"upload", plan.upload_seconds},
                                        {"compute", plan.compute_seconds},
                                        {"download", plan.download_seconds}}) {
    if (duration == 0) {
      continue;
    }
    std::string bar;
    for (std::size_t chunk = 0; chunk < chunks; ++chunk) {
      const double start = stage_start + static_cast<double>(chunk) * plan.period_seconds;
      bar.resize(std::max(bar.size(), column(start)), '.');
      bar.resize(std::max(bar.size() + 1, column(start + duration)), static_cast<char>('1' + chunk));
    }
    rows.push_back({stage, format_seconds(duration), bar});
    stage_start += duration;
  }
  return fmt::format("\nThe first {} chunks, one every {}\n{}", chunks, format_seconds(plan.period_seconds),
                     format_table("<><", rows));
}

}  // namespace

std::string to_text(const PipelineResult& result) {
  const PipelinePlan& plan = result.plan;
  const PipelineSettings& settings = plan.settings;
  const std::vector<Row> rows{
      {"streams", std::to_string(settings.streams)},
      {"buffers", fmt::format("{} for chunks of {}", settings.depth, format_size(settings.chunk_bytes))},
      {"overlapped", format_seconds(plan.predicted_seconds)},
      {"serial", format_seconds(plan.serial_seconds)},
      {"gain", gain_words(plan.serial_seconds / plan.predicted_seconds)},
      {"profile", fmt::format("{} ({})", file_words(result.source),
                              detail::one_line(result.source.profile.gpu_model()))}};
  return fmt::format("{} up, through kernels at {}, and {} down\n{}{}", format_size(plan.bytes),
                     detail::format_rate(plan.compute_bytes_per_second), format_size(result.result_bytes),
                     format_table("<<", rows), timeline(plan));
}

}  // namespace xferplan::cli
