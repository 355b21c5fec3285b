#pragma once

#include <pthread.h>

#include <atomic>
#include <xferplan/error.hpp>

namespace xferplan::detail {

/// Detects use in a forked child. A child has the parent's objects, but not its threads, ring or CUDA
/// context, and may inherit mutexes that stay locked forever.
class ForkGuard {
 public:
  ForkGuard() {
    [[maybe_unused]] static const int counting = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  }

  [[nodiscard]] bool is_original_process() const {
    return forks_before_ == forks.load(std::memory_order_relaxed);
  }

  void throw_if_forked() const {
    if (!is_original_process()) {
      throw Error(ErrorCode::cuda,
                  "the process was forked after its first use of the GPU, which only the parent can use; "
                  "spawn the process");
    }
  }

 private:
  static inline std::atomic<unsigned> forks{0};

  unsigned forks_before_ = forks;
};

}  // namespace xferplan::detail
