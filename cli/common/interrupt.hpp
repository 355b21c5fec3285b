#pragma once

#include <atomic>
#include <csignal>

#include "engine/device/driver_scopes.hpp"

namespace xferplan::cli {

/// While it lives, the first Ctrl-C only asks the work to stop. A second one ends the process.
class InterruptWatch : detail::Immovable {
 public:
  InterruptWatch() {
    was_raised = false;
    struct sigaction action{};
    action.sa_handler = [](int /*signal*/) { was_raised = true; };
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    sigaction(SIGINT, &action, &previous_);
  }
  ~InterruptWatch() { sigaction(SIGINT, &previous_, nullptr); }

  [[nodiscard]] static bool raised() { return was_raised; }

 private:
  static inline std::atomic<bool> was_raised = false;
  struct sigaction previous_{};
};

}  // namespace xferplan::cli
