#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include <xferplan/export.hpp>
#include <xferplan/profile.hpp>

namespace xferplan {

struct CalibrateOptions {
  /// By default, the calling thread's current GPU.
  std::optional<int> device = std::nullopt;
  /// Fewer points and samples, in at most 5 seconds.
  bool quick = false;
  /// Called between measurements with the fraction done and the current step. Return false to cancel.
  std::function<bool(double fraction, std::string_view step)> progress = nullptr;
};

/// Measures this machine, which should be otherwise idle. It writes no file: see Profile::install().
/// Throws Error.
[[nodiscard]] XFERPLAN_API Profile calibrate(const CalibrateOptions& options = {});

}  // namespace xferplan
