#include <xferplan/profile.hpp>

#include "planner/profile/profile_data.hpp"

namespace xferplan {

const std::string& Profile::gpu_model() const noexcept { return data_->machine.gpu; }

const std::string& Profile::cpu_model() const noexcept { return data_->machine.cpu; }

}  // namespace xferplan
