// Keeps queued copies alive until they end, so that dropping a Transfer neither waits nor frees its arrays.
// Callers hold the GIL, which is the only lock.
#pragma once

#include <memory>

#include "bindings/python/core/copies.hpp"

namespace xferplan::python::pending {

/// Call it on the thread that started the copy.
void add(const std::shared_ptr<QueuedCopy>& queued);

/// Releases the copies that have ended. For each thread and stream, it stops at the oldest unfinished one.
void release_finished();

/// A copy's error is left for its Transfer to report.
void wait_for_all();

}  // namespace xferplan::python::pending
