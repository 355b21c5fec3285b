#pragma once

#include <pthread.h>

#include <csignal>
#include <ctime>

#include "base/immovable.hpp"

namespace xferplan::detail {

/// While it lives, a write by this thread to a closed pipe or past the limit on file size only fails. The
/// signal that comes with it would end the process.
class QuietSignals : Immovable {
 public:
  QuietSignals() {
    sigset_t pending;
    sigpending(&pending);
    sigemptyset(&quiet_);
    for (const int signal : {SIGPIPE, SIGXFSZ}) {
      // A signal that is already pending was blocked by the application, so it must not be consumed here.
      if (sigismember(&pending, signal) == 0) {
        sigaddset(&quiet_, signal);
      }
    }
    pthread_sigmask(SIG_BLOCK, &quiet_, &before_);
  }

  ~QuietSignals() {
    for (const timespec no_wait{}; sigtimedwait(&quiet_, nullptr, &no_wait) > 0;) {
    }
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t quiet_{};
  sigset_t before_{};
};

}  // namespace xferplan::detail
