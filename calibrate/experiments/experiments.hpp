#pragma once

#include <vector>

#include "calibrate/experiments/calibration_fixture.hpp"
#include "calibrate/fit/sampler.hpp"

namespace xferplan::detail {

// Each function lists the experiments of one step. `known` holds the curves of the steps before it.

/// CUDA's own call, both directions at once, chunks in streams, submitting, pinning, and kernels on pinned
/// memory.
[[nodiscard]] std::vector<Experiment> link_experiments(CalibrationFixture& fixture, const Costs& known);
/// The host stage alone, by thread count and store type.
[[nodiscard]] std::vector<Experiment> host_experiments(CalibrationFixture& fixture, const Costs& known);
/// Whole staged copies, for what the stages cost each other.
[[nodiscard]] std::vector<Experiment> staging_experiments(CalibrationFixture& fixture, const Costs& known);
/// Staged copies that find the workers asleep.
[[nodiscard]] std::vector<Experiment> wake_experiments(CalibrationFixture& fixture, const Costs& known);
/// What each row or piece of a shape costs: in CUDA's calls, in kernels and on the host.
[[nodiscard]] std::vector<Experiment> shape_experiments(CalibrationFixture& fixture, const Costs& known);

/// Powers of two, the counts half-way between them if `fine`, and all that there are.
[[nodiscard]] std::vector<unsigned> thread_counts(unsigned threads, bool fine);

inline constexpr std::array kLinkDirections{Direction::up, Direction::down};
inline constexpr std::array kUnpinnedMemories{Memory::pageable, Memory::untouched, Memory::file_mapped};

}  // namespace xferplan::detail
