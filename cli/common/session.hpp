#pragma once

#include <cstddef>
#include <filesystem>
#include <ostream>
#include <string_view>

#include "base/one_line.hpp"

namespace xferplan::cli {

/// What the process around the commands provides.
struct Console {
  std::ostream& out;  ///< The result, and nothing else.
  std::ostream& err;  ///< Notes, progress and errors.
  bool err_is_terminal = false;
  std::filesystem::path shipped_profiles;
  std::size_t cold_bytes = 0;  ///< Timed copies rotate through this much, to stay out of the caches.
  std::filesystem::path preload_library = {};
};

inline constexpr int kExitFailure = 1;
inline constexpr int kExitBadUsage = 2;
inline constexpr int kExitNoGpu = 3;
inline constexpr int kExitInterrupted = 130;

/// One run of a command: where its output goes, and in which form.
struct Session {
  /// Each kind of result has a to_text() in its command's folder, and a to_json() in cli/json.cpp.
  template <typename Result>
  void print(const Result& result) const {
    console.out << (json ? to_json(result) : to_text(result));
  }

  void note(std::string_view text) const {
    console.err << "xferplan: note: " << detail::one_line(text, text.size()) << '\n';
  }

  const Console& console;
  bool json = false;
};

}  // namespace xferplan::cli
