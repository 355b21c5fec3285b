#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace xferplan::detail {

/// Reads a size as people type it: "96B", "700MiB", "1.5 GB", "4k", "1e9", "1_000_000", in any case.
/// KB, MB, GB and TB are decimal; KiB and the like, and bare k, M, G and T, are binary. A fraction of such a
/// unit rounds to the nearest byte. Throws Error: invalid_argument, or out_of_range past kMaxRequestBytes.
[[nodiscard]] std::size_t parse_size(std::string_view text);

/// "96 B", "1.5 MiB".
[[nodiscard]] std::string format_size(std::size_t bytes);
/// "7.2 us", "13.4 ms".
[[nodiscard]] std::string format_seconds(double seconds);
/// "52.3 GB/s".
[[nodiscard]] std::string format_rate(double bytes_per_second);

}  // namespace xferplan::detail
