#pragma once

#include <memory>

namespace xferplan::bench {

// Each function starts a load, which runs until the returned handle is destroyed.

/// Kernels of 20 ms that fill the GPU, one after another, in a stream that blocks no other.
[[nodiscard]] std::shared_ptr<void> fill_the_gpu();
/// A thread that computes without pause for each CPU.
[[nodiscard]] std::shared_ptr<void> load_every_cpu();
/// Three more processes that copy through xferplan without pause.
[[nodiscard]] std::shared_ptr<void> start_other_processes();

}  // namespace xferplan::bench
