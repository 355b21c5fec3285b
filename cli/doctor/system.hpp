#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace xferplan::cli {

/// Empty if it could not be read, or if there is no such thing.
template <typename Value>
using Fact = std::optional<Value>;

/// What doctor has read and measured, with no judgement in it. Rates are in bytes a second.
struct System {
  Fact<std::string> cpu;
  Fact<std::string> gpu;
  Fact<std::string> cuda;           ///< The version that the driver supports.
  Fact<std::string> cuda_error;     ///< Why the GPU cannot be used.
  Fact<std::string> kernel_module;  ///< The version of NVIDIA's, if it is loaded.
  Fact<unsigned> gpus_on_bus;       ///< NVIDIA's, whether they have a driver or not.

  Fact<unsigned> link_generation;  ///< While copies run.
  Fact<unsigned> link_width;
  Fact<unsigned> slot_generation;  ///< The most that the GPU and its slot share.
  Fact<unsigned> gpu_generation;
  Fact<unsigned> gpu_width;

  Fact<double> up_rate;  ///< Of pinned memory.
  Fact<double> down_rate;
  Fact<double> up_rate_beside_down;
  Fact<double> down_rate_beside_up;

  Fact<unsigned> numa_nodes;
  Fact<int> gpu_node;
  Fact<unsigned> online_cpus;
  Fact<unsigned> allowed_cpus;
  Fact<unsigned> allowed_cpus_on_gpu_node;
  Fact<unsigned> cpus_within_quota;  ///< Of those allowed.
  Fact<bool> openmp_binds_threads;

  Fact<std::string> huge_pages;  ///< "always", "madvise" or "never".
  Fact<bool> process_may_use_huge_pages;
  Fact<std::size_t> lockable_bytes;  ///< RLIMIT_MEMLOCK, unless it is unlimited.
  Fact<std::size_t> pinned_bytes;    ///< What a trial pinned.
  Fact<std::string> pin_error;       ///< Why it failed.

  Fact<std::size_t> max_pinned_bytes;  ///< These three are XFERPLAN_ variables.
  Fact<unsigned> max_threads;
  Fact<bool> disabled;

  Fact<std::string> profile_file;   ///< Empty if copies use the embedded default.
  Fact<std::string> profile_error;  ///< Why a file could not be used instead.
  Fact<std::string> profile_date;
  Fact<std::string> profile_gpu;
  Fact<std::string> profile_cpu;
  Fact<std::string> profile_cuda;
  Fact<unsigned> profile_cpus;
  Fact<double> profile_up_rate;
  Fact<double> profile_down_rate;
  Fact<std::string> profile_missing_paths;   ///< Those that a new calibration would add, as a list.
  Fact<std::size_t> profile_skipped_curves;  ///< How many of its curves this release does not know.
};

/// Calls visit(name, fact) for each fact, to write a System as JSON or read it back.
template <typename MaybeConstSystem, typename Visit>
void for_each_fact(MaybeConstSystem& system, Visit visit) {
  visit("cpu", system.cpu);
  visit("gpu", system.gpu);
  visit("cuda", system.cuda);
  visit("cuda_error", system.cuda_error);
  visit("kernel_module", system.kernel_module);
  visit("gpus_on_bus", system.gpus_on_bus);
  visit("link_generation", system.link_generation);
  visit("link_width", system.link_width);
  visit("slot_generation", system.slot_generation);
  visit("gpu_generation", system.gpu_generation);
  visit("gpu_width", system.gpu_width);
  visit("up_rate", system.up_rate);
  visit("down_rate", system.down_rate);
  visit("up_rate_beside_down", system.up_rate_beside_down);
  visit("down_rate_beside_up", system.down_rate_beside_up);
  visit("numa_nodes", system.numa_nodes);
  visit("gpu_node", system.gpu_node);
  visit("online_cpus", system.online_cpus);
  visit("allowed_cpus", system.allowed_cpus);
  visit("allowed_cpus_on_gpu_node", system.allowed_cpus_on_gpu_node);
  visit("cpus_within_quota", system.cpus_within_quota);
  visit("openmp_binds_threads", system.openmp_binds_threads);
  visit("huge_pages", system.huge_pages);
  visit("process_may_use_huge_pages", system.process_may_use_huge_pages);
  visit("lockable_bytes", system.lockable_bytes);
  visit("pinned_bytes", system.pinned_bytes);
  visit("pin_error", system.pin_error);
  visit("max_pinned_bytes", system.max_pinned_bytes);
  visit("max_threads", system.max_threads);
  visit("disabled", system.disabled);
  visit("profile_file", system.profile_file);
  visit("profile_error", system.profile_error);
  visit("profile_date", system.profile_date);
  visit("profile_gpu", system.profile_gpu);
  visit("profile_cpu", system.profile_cpu);
  visit("profile_cuda", system.profile_cuda);
  visit("profile_cpus", system.profile_cpus);
  visit("profile_up_rate", system.profile_up_rate);
  visit("profile_down_rate", system.profile_down_rate);
  visit("profile_missing_paths", system.profile_missing_paths);
  visit("profile_skipped_curves", system.profile_skipped_curves);
}

}  // namespace xferplan::cli
