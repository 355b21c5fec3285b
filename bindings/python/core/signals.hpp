#pragma once

#include <nanobind/nanobind.h>

namespace xferplan::python {

/// Python runs a signal's handler, such as that of Ctrl-C, only when asked to. Call this without the GIL,
/// during a long call. It throws what a handler raises.
inline void run_signal_handlers() {
  const nanobind::gil_scoped_acquire locked;
  if (locked && PyErr_CheckSignals() != 0) {
    throw nanobind::python_error();
  }
}

}  // namespace xferplan::python
