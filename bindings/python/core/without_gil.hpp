#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace xferplan::python {

/// Lets other Python threads run while it lives.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  WithoutGil(WithoutGil&&) = delete;
  WithoutGil& operator=(WithoutGil&&) = delete;

  /// At exit, Python before 3.14 ends a daemon thread here by unwinding it, which would abort the process.
  /// So the thread stays here instead, as it does in later versions.
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      while (true) {
        pause();
      }
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

}  // namespace xferplan::python
