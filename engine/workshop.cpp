#include "engine/workshop.hpp"

#include <xferplan/error.hpp>

namespace xferplan::detail {

bool Workshop::load_kernels() {
  if (!has_kernels_ && Clock::now() >= retry_kernels_at_.load()) {
    try {
      driver_.load_kernels();
      has_kernels_ = true;
    } catch (const Error&) {
      retry_kernels_at_ = Clock::now() + kRetrySetUpAfter;
    }
  }
  return has_kernels_;
}

void Workshop::prepare() {
  stager_.prepare();
  static_cast<void>(load_kernels());
}

void Workshop::release() noexcept {
  dispatcher_.finish();
  stager_.release();
  scratch_.free();
}

}  // namespace xferplan::detail
