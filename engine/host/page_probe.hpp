#pragma once

#include <cstddef>
#include <xferplan/request.hpp>

#include "base/units.hpp"

namespace xferplan::detail {

/// From this size on, a probe costs under 2% of the copy.
inline constexpr std::size_t kProbeFromBytes = kMiB;

/// Tells pageable, untouched and file-mapped memory apart, from a few of its pages. It costs a system call or
/// more. A wrong answer affects only speed. If pagemap cannot be read, the answer is pageable.
[[nodiscard]] Memory probe_pages(const void* memory, std::size_t bytes, Direction direction);

/// For a destination that probe_pages() found untouched. False for a small one, where asking takes too long.
[[nodiscard]] bool lies_in_a_file(const void* memory, std::size_t bytes);

/// mincore() for one page. For a page that is not yet faulted in, true means that the page cache holds it.
[[nodiscard]] bool is_resident(const std::byte* address);

}  // namespace xferplan::detail
