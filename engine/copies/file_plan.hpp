#pragma once

#include <optional>

#include "engine/host/files/open_file.hpp"
#include "planner/select/model.hpp"

namespace xferplan::detail {

struct FilePlan {
  Plan plan;
  std::size_t slice_bytes = 0;  ///< Of one system call.
  bool may_block = true;
};

/// The given plan, cut to the limits. Throws Error: invalid_argument unless it is staged or direct.
[[nodiscard]] Plan adopt_for_file(const Model& model, const FileRange& range, const Plan& given);

/// Settings for what the file turns out to be. It may have the file bypass the page cache.
[[nodiscard]] FilePlan plan_for_file(const Model& model, OpenFile& file, const std::optional<Plan>& given);

}  // namespace xferplan::detail
