#pragma once

#include <atomic>
#include <csignal>

#include "engine/driver_scopes.hpp"

namespace xferplan::cli {

/// While it lives, the first Ctrl-C only asks the work to stop. A second one ends the process.
class InterruptWatch : detail::Immovable {
 public:
  InterruptWatch() {
    raised_ = false;
    struct sigaction action{};
    action.sa_handler = [](int /*signal*/) { raised_ = true; };
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    sigaction(SIGINT, &action, &previous_);
  }
  ~InterruptWatch() { sigaction(SIGINT, &previous_, nullptr); }

  [[nodiscard]] static bool raised() { return raised_; }

 private:
  static inline std::atomic<bool> raised_ = false;
  struct sigaction previous_{};
};

}  // namespace xferplan::cli
