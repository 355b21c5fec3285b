#pragma once

#include <istream>
#include <string>

namespace xferplan::detail {

/// cpu_model() for CPUs other than x86, from the text of /proc/cpuinfo. Reads only the first CPU's lines.
[[nodiscard]] std::string cpu_model_from(std::istream& cpuinfo);

}  // namespace xferplan::detail
