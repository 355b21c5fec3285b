#pragma once

#include "bindings/preload/tally.hpp"

// This process's part in the run.

namespace xferplan::preload {

[[nodiscard]] Mode mode();

/// The run's counters, or a dummy if the run has ended or this process cannot reach them.
[[nodiscard]] Tally& tally();

void note_failure_to_start(const char* why);

}  // namespace xferplan::preload
