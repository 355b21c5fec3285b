#include "engine/exec/context_resources.hpp"

#include <xferplan/error.hpp>

namespace xferplan::detail {

bool ContextResources::load_kernels() {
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

void ContextResources::prepare() {
  stager_.prepare();
  if (load_kernels()) {
    stager_.prepare_polling();
  }
  try {
    // The first record_now() creates a stream, so do that here.
    const StreamPool::Lease any(stager_.streams(), 1);
    if (!any.streams().empty()) {
      static_cast<void>(driver_.record_now(any.streams().front()));
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a timed copy tries again.
  }
}

void ContextResources::release() noexcept {
  dispatcher_.finish();
  stager_.release();
  scratch_.free();
}

}  // namespace xferplan::detail
