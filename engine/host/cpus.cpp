#include "engine/host/cpus.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "engine/host/cgroup.hpp"

namespace xferplan::detail {
namespace {

/// One cpu_set_t holds 1024 CPUs, and Linux can be built for up to 8192.
using CpuMask = std::array<cpu_set_t, 8>;

/// Empty on failure.
CpuMask affinity_of(pid_t thread) {
  CpuMask mask{};
  ::sched_getaffinity(thread, sizeof mask, mask.data());
  return mask;
}

}  // namespace

Cpus usable_cpus() {
  const CpuMask main_thread = affinity_of(::getpid());
  CpuMask mask = affinity_of(0);
  CPU_OR_S(sizeof mask, mask.data(), mask.data(), main_thread.data());

  Cpus cpus;
  const auto count = static_cast<unsigned>(CPU_COUNT_S(sizeof mask, mask.data()));
  for (std::size_t cpu = 0; cpus.allowed.size() < count; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.allowed.push_back(static_cast<int>(cpu));
  }
  if (cpus.allowed.empty()) cpus.allowed.push_back(std::max(::sched_getcpu(), 0));
  cpus.budget = cpu_budget(count, "/");
  return cpus;
}

void confine_this_thread(const std::vector<int>& cpus) noexcept {
  CpuMask mask{};
  for (const int cpu : cpus) {
    CPU_SET_S(static_cast<std::size_t>(cpu), sizeof mask, mask.data());
  }
  ::sched_setaffinity(0, sizeof mask, mask.data());
}

}  // namespace xferplan::detail
