#pragma once

#include <filesystem>
#include <optional>
#include <xferplan/limits.hpp>

namespace xferplan::detail {

/// The XFERPLAN_ variables. An empty one counts as unset.
struct Environment {
  /// Throws Error: invalid_argument, naming the variable.
  [[nodiscard]] static Environment read();

  /// The given limits, with those left unset taken from here.
  [[nodiscard]] Limits under(Limits given) const;

  std::optional<std::filesystem::path> profile;
  Limits limits;
  bool disable = false;
  bool log = false;
};

}  // namespace xferplan::detail
