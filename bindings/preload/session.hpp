#pragma once

#include "bindings/preload/tally.hpp"

// This process's part in the run.

namespace xferplan::preload {

[[nodiscard]] Mode mode();

/// The run's, or one that nobody reads if the run has ended or is out of this process's reach.
[[nodiscard]] Tally& tally();

void note_failure_to_start(const char* why);

}  // namespace xferplan::preload
