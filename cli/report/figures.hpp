#pragma once

#include <string>
#include <vector>

#include "base/units.hpp"
#include "cli/common/profile_choice.hpp"
#include "cli/report/svg.hpp"
#include "cli/report/verification.hpp"

// What each chart shows. A chart has no series, or no rows, if the profile lacks its curves.

namespace xferplan::cli::report {

/// A profile in a report.
struct Subject : ChosenPlanner {
  std::string label;  ///< Tells it from the other one, if there are two.
};

/// With the subject's label in front, if it has one.
[[nodiscard]] std::string titled(const Subject& subject, std::string_view title);

/// The size for which chunks and threads are compared.
inline constexpr std::size_t kTuningBytes = 64 * detail::kMiB;

// These plots are left without a y axis, so that several can share one.

/// xferplan, CUDA's call and CUDA's copy of pinned memory.
[[nodiscard]] Plot unpinned_plot(const Subject& subject, Direction direction, Memory memory);
/// DMA and kernels, over the link or within the device.
[[nodiscard]] Plot pinned_plot(const Subject& subject, Direction direction);
/// The host's stage of a staged copy, by thread count.
[[nodiscard]] Plot host_plot(const Subject& subject, Direction direction);
/// The link's stage, by stream count.
[[nodiscard]] Plot chunk_plot(const Subject& subject, Direction direction);
[[nodiscard]] Plot gain_plot(const Subject& subject, Direction direction);
/// Both subjects in one plot.
[[nodiscard]] Plot comparison_plot(const std::vector<Subject>& subjects, Direction direction);

void share_y_axis(std::vector<Plot>& plots, const std::string& title, std::string_view suffix);

[[nodiscard]] Grid route_grid(const Subject& subject, Direction direction);
[[nodiscard]] Grid tuning_grid(const Subject& subject, Direction direction);

/// Predicted against measured time, and regret against size.
[[nodiscard]] std::vector<Plot> verification_plots(const Verification& verification);

}  // namespace xferplan::cli::report
