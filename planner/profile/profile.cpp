#include <algorithm>
#include <xferplan/profile.hpp>

#include "planner/profile/profile_data.hpp"

namespace xferplan {

std::vector<std::string_view> detail::ProfileData::missing_paths() const {
  std::vector<std::string_view> missing;
  for (const PathInfo& info : kPaths) {
    if (std::ranges::none_of(curves, [&](const auto& curve) { return curve.first.path == info.path; })) {
      missing.push_back(info.name);
    }
  }
  return missing;
}

const std::string& Profile::gpu_model() const noexcept { return data_->machine.gpu; }

const std::string& Profile::cpu_model() const noexcept { return data_->machine.cpu; }

}  // namespace xferplan
