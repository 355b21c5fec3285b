// Keeps flights alive until they end, so that dropping a Transfer neither waits nor frees its arrays.
// Callers hold the GIL, which is the only lock.
#pragma once

#include <memory>

#include "bindings/python/core/copies.hpp"

namespace xferplan::python::pending {

/// By the thread that started the flight.
void add(const std::shared_ptr<Flight>& flight);

/// Lets go of the flights that have ended. Of the others, it asks CUDA only about the oldest that each thread
/// has in each stream.
void let_go_of_finished();

/// A flight's error is left for its Transfer to report.
void wait_for_all();

}  // namespace xferplan::python::pending
