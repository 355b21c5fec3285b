#pragma once

#include <cstddef>
#include <filesystem>
#include <iosfwd>
#include <string>
#include <vector>

namespace xferplan::cli {

/// What the process around the commands provides.
struct Console {
  std::ostream& out;  ///< The result, and nothing else.
  std::ostream& err;  ///< Notes, progress and errors.
  bool err_is_terminal = false;
  std::filesystem::path shipped_profiles;
  std::size_t cold_bytes = 0;  ///< How much memory outgrows the caches.
  std::filesystem::path preload_library = {};
};

inline constexpr int kExitFailure = 1;
inline constexpr int kExitBadUsage = 2;
inline constexpr int kExitNoGpu = 3;
inline constexpr int kExitInterrupted = 130;

/// Runs a command line, given without the program's name, and returns the exit status.
[[nodiscard]] int run(const std::vector<std::string>& arguments, const Console& console);

}  // namespace xferplan::cli
