#pragma once

#include <cstddef>
#include <optional>

namespace xferplan {

/// What copies may use. In a Context, a limit left unset comes from the environment, then from its default.
struct Limits {
  /// Threads that copy on the host, the caller's included. By default, one for each CPU.
  std::optional<unsigned> max_threads = std::nullopt;
  /// 64 MiB by default. With 0, nothing is pinned.
  std::optional<std::size_t> max_pinned_bytes = std::nullopt;
  /// Device memory through which kernels scatter and gather shapes. 32 MiB by default.
  std::optional<std::size_t> max_scratch_bytes = std::nullopt;
};

}  // namespace xferplan
