#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace xferplan::detail {

using CopyLoop = void (*)(std::byte* dst, const std::byte* src, std::size_t bytes);

struct NamedLoop {
  std::string_view name;
  CopyLoop copy;
  CopyLoop copy_demoting_source;
  /// With cached stores.
  CopyLoop copy_demoting_destination;
};

/// The non-temporal loops that this CPU can run, widest first. The last is the portable one, which caches.
[[nodiscard]] std::span<const NamedLoop> streaming_loops();

void copy_cached(std::byte* dst, const std::byte* src, std::size_t bytes);

/// Call it after a streaming loop, on the same thread, before publishing the bytes. A C++ fence does not
/// order non-temporal stores.
void fence_streaming_stores();

[[nodiscard]] bool can_demote();

/// Moves lines from this core's private cache to the shared one, where the CPU can. The link reads or
/// overwrites a line in a private cache at less than half its speed.
void demote(const std::byte* memory, std::size_t bytes);

/// Tells the core that this thread is spinning.
void relax_cpu();

}  // namespace xferplan::detail
