#include "cli/doctor/findings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/size_text.hpp"
#include "cli/common/words.hpp"
#include "engine/profiles/profile_store.hpp"
#include "planner/cost/budget.hpp"

namespace xferplan::cli {
namespace {

using detail::format_rate;
using detail::format_size;
using fmt::format;

/// Bytes a second on one lane of each generation, after its line code.
constexpr std::array kLaneRates{0.25e9, 0.5e9, 0.9846e9, 1.9692e9, 3.9385e9, 7.5625e9};
/// Packet headers take a part of any link. Healthy machines reach 70 to 90% of it.
constexpr double kHealthyShareOfLink = 0.65;
/// A direction that keeps less than this beside the other would do better to take turns with it.
constexpr double kHealthyShareBothWays = 0.5;
/// In the shipped profiles, more threads than this gain a large copy little.
constexpr unsigned kEnoughThreads = 12;
/// Well past the drift from one run to the next.
constexpr double kStaleRatio = 1.25;

constexpr const char* kNeedsGpu = "it takes a working GPU to tell";
constexpr const char* kCalibrate = "run 'xferplan calibrate' while the machine is idle";

/// A message of the form "cause; remedy", without its remedy.
std::string cause_of(const std::string& message) { return message.substr(0, message.rfind("; ")); }

std::string percent(double share) { return format("{:.0f}%", 100 * share); }

Fact<double> link_rate(Fact<unsigned> generation, Fact<unsigned> width) {
  if (generation < 1U || generation > kLaneRates.size() || !width) return std::nullopt;
  return kLaneRates[*generation - 1] * *width;
}

/// Whether copies are faster than the reported link allows, as when the GPU has NVLink to the CPU, or a
/// virtual machine makes the link up.
bool outruns_link(const System& system) {
  const Fact<double> most = link_rate(system.link_generation, system.link_width);
  return most && std::max(system.up_rate, system.down_rate) > *most;
}

Verdict check_driver(const System& system) {
  if (!system.cuda_error) {
    return {Status::ok, format("{}, with a driver for CUDA {}", *system.gpu, *system.cuda)};
  }
  const std::string& error = *system.cuda_error;
  if (system.gpus_on_bus == 0U && !system.kernel_module) {
    return {Status::problem, cause_of(error) + ", and the PCI bus has no NVIDIA GPU",
            "use a machine with one, or pass one through to this virtual machine"};
  }
  if (system.kernel_module && !system.gpu) {
    return {Status::problem,
            format("{}, though NVIDIA's kernel module {} is loaded", cause_of(error), *system.kernel_module),
            "check nvidia-smi and CUDA_VISIBLE_DEVICES; start a container with --gpus all; update an old "
            "driver, and reboot after an update"};
  }
  return {Status::problem, cause_of(error),
          system.gpu ? "see with nvidia-smi whether other work has filled or reserved the GPU"
                     : "install NVIDIA's driver, and check that nvidia-smi lists the GPU"};
}

Verdict check_link(const System& system) {
  if (!system.gpu) return {Status::unknown, kNeedsGpu};
  // Without traffic, a low generation only shows that the link is saving power.
  if (!system.up_rate) return {Status::unknown, "no copies could be run, and an idle link slows down"};
  const Fact<double> now = link_rate(system.link_generation, system.link_width);
  const Fact<double> most = link_rate(system.gpu_generation, system.gpu_width);
  if (!now) return {Status::unknown, "neither NVML nor sysfs shows the link"};
  const std::string link = format("PCIe {} x{} under load", *system.link_generation, *system.link_width);
  if (outruns_link(system)) return {Status::unknown, link + " is reported, but copies are faster than that"};
  if (!most) return {Status::unknown, link + ", but neither NVML nor sysfs shows what the GPU can do"};
  if (*now >= *most) return {Status::ok, link + ", the most that the GPU can do"};

  std::vector<std::string> remedies;
  if (system.link_width < system.gpu_width) {
    remedies.push_back(format("reseat the card and its riser, or move it to a slot with {} lanes of its own",
                              *system.gpu_width));
  }
  if (system.link_generation < system.gpu_generation) {
    remedies.push_back(
        system.slot_generation == system.link_generation
            ? format("the slot offers no more than PCIe {}: raise that in the firmware, or use "
                     "a newer slot or host",
                     *system.slot_generation)
            : "check the slot's speed and power saving in the firmware, and any riser");
  }
  return {Status::problem,
          format("{} carries {}, but the GPU can do PCIe {} x{}, which carries {}", link, format_rate(*now),
                 *system.gpu_generation, *system.gpu_width, format_rate(*most)),
          format("{}", fmt::join(remedies, "; "))};
}

Verdict unmeasured(const System& system) {
  return {Status::unknown, system.pin_error ? "it takes pinned memory to tell" : kNeedsGpu};
}

Verdict check_bandwidth(const System& system) {
  if (!system.up_rate || !system.down_rate) return unmeasured(system);
  const std::string measured = format("pinned copies reach {} up and {} down", format_rate(*system.up_rate),
                                      format_rate(*system.down_rate));
  const Fact<double> most = link_rate(system.link_generation, system.link_width);
  if (!most || outruns_link(system))
    return {Status::unknown, measured + ", of a link whose rate is not known"};
  const std::string evidence =
      format("{}: {} and {} of the link's {}", measured, percent(*system.up_rate / *most),
             percent(*system.down_rate / *most), format_rate(*most));
  if (std::min(*system.up_rate, *system.down_rate) >= kHealthyShareOfLink * *most)
    return {Status::ok, evidence};
  return {
      Status::problem, evidence,
      "stop other work on this GPU and on devices that share its PCIe switch; look for a slower link above "
      "it with 'lspci -vv'; try the kernel option iommu=pt"};
}

Verdict check_both_ways(const System& system) {
  if (!system.up_rate_beside_down || !system.down_rate_beside_up) return unmeasured(system);
  const double up = *system.up_rate_beside_down / *system.up_rate;
  const double down = *system.down_rate_beside_up / *system.down_rate;
  const std::string evidence = format("at once, uploads keep {} of their rate ({}) and downloads {} ({})",
                                      percent(up), format_rate(*system.up_rate_beside_down), percent(down),
                                      format_rate(*system.down_rate_beside_up));
  if (std::min(up, down) >= kHealthyShareBothWays) return {Status::ok, evidence};
  return {Status::problem, evidence,
          format("keep {} away from urgent {}; the limit is usually in the host's chipset, IOMMU or memory",
                 up < down ? "downloads" : "uploads", up < down ? "uploads" : "downloads")};
}

Verdict check_numa(const System& system) {
  if (!system.gpu) return {Status::unknown, kNeedsGpu};
  if (system.numa_nodes == 1U) return {Status::ok, "the system shows one NUMA node"};
  if (!system.gpu_node) return {Status::unknown, "the driver does not say which NUMA node the GPU is on"};
  const int node = *system.gpu_node;
  const Fact<unsigned> near = system.allowed_cpus_on_gpu_node;
  if (!near) return {Status::unknown, format("sysfs does not list the CPUs of node {}, the GPU's", node)};
  const std::string evidence = format("the GPU is on node {}, which has {} of this process's {}", node, *near,
                                      counted(*system.allowed_cpus, "CPU"));
  if (*near > 0) return {Status::ok, evidence};
  return {
      Status::problem, evidence,
      format("start the program with 'numactl --cpunodebind={0} --preferred={0}', or ask the scheduler for "
             "CPUs on that node",
             node)};
}

Verdict check_cpus(const System& system) {
  const unsigned allowed = *system.allowed_cpus;
  const std::string need = format("a large copy can use {} threads or more", kEnoughThreads);
  if (system.cpus_within_quota && system.cpus_within_quota < std::min(allowed, kEnoughThreads)) {
    return {Status::problem,
            format("a cgroup's quota allows {} of this process's {}, and {}", *system.cpus_within_quota,
                   counted(allowed, "CPU"), need),
            "raise the quota: Docker's --cpus, Kubernetes' limits.cpu, or systemd's CPUQuota"};
  }
  if (allowed < kEnoughThreads && allowed < system.online_cpus) {
    return {Status::problem,
            format("this process is bound to {} of the {} CPUs, and {}", allowed, *system.online_cpus, need),
            "widen its affinity: taskset, Docker's --cpuset-cpus, or Slurm's --cpus-per-task"};
  }
  if (system.openmp_binds_threads == true) {
    return {Status::problem,
            "OpenMP binds each program's main thread to one CPU, and copies get the others only where its "
            "runtime is "
            "visible or has started its threads",
            "if XFERPLAN_LOG=1 says so for a program, set OMP_PROC_BIND=false for it"};
  }
  if (!system.cpus_within_quota) {
    return {Status::unknown, counted(allowed, "CPU") + ", but no cgroup is mounted to show a quota"};
  }
  return {Status::ok, format("this process may use {} of the machine's {}", *system.cpus_within_quota,
                             counted(system.online_cpus.value_or(allowed), "CPU"))};
}

Verdict check_huge_pages(const System& system) {
  const std::string cost = ", so new memory faults in one small page at a time";
  if (system.huge_pages == "never") {
    return {Status::problem, "transparent huge pages are off" + cost,
            "as root, write madvise to /sys/kernel/mm/transparent_hugepage/enabled, and inherit to "
            "hugepages-2048kB/enabled beside it if that exists"};
  }
  if (!system.huge_pages) return {Status::unknown, "sysfs does not show transparent huge pages"};
  if (system.process_may_use_huge_pages == false) {
    return {Status::problem, "transparent huge pages are off for this process" + cost,
            "start it from a parent that does not set PR_SET_THP_DISABLE"};
  }
  return {Status::ok,
          system.huge_pages == "always"
              ? "transparent huge pages are on"
              : "transparent huge pages are on for memory that asks with madvise, as xferplan's does"};
}

Verdict check_pinning(const System& system) {
  const std::string wanted = format_size(detail::kDefaultPinnedBytes);
  const bool low_limit = system.lockable_bytes && system.lockable_bytes < detail::kDefaultPinnedBytes;
  const std::string limit =
      low_limit ? "the locked-memory limit of " + format_size(*system.lockable_bytes) : "";
  if (system.pin_error) {
    return {Status::problem,
            format("{} could not be pinned{}{}: {}", wanted, low_limit ? " under " : "", limit,
                   cause_of(*system.pin_error)),
            low_limit ? "raise it with 'ulimit -l unlimited', or Docker's --ulimit memlock=-1"
                      : "free some memory, or raise the container's limit on it"};
  }
  if (system.max_pinned_bytes && system.max_pinned_bytes < detail::kDefaultPinnedBytes) {
    return {Status::problem,
            format("XFERPLAN_MAX_PINNED allows {}, and copies can use {}",
                   format_size(*system.max_pinned_bytes), wanted),
            "unset it, or raise it to " + wanted};
  }
  // The driver is not known to heed the limit, so only a trial tells.
  if (!system.pinned_bytes) return {Status::unknown, kNeedsGpu};
  return {Status::ok, format("{} could be pinned{}{}", wanted, low_limit ? ", despite " : "", limit)};
}

Verdict check_settings(const System& system) {
  if (system.disabled == true) {
    return {Status::problem, "XFERPLAN_DISABLE is set, so every copy is CUDA's own call", "unset it"};
  }
  const unsigned cpus = system.cpus_within_quota.value_or(*system.allowed_cpus);
  if (system.max_threads && system.max_threads < std::min(cpus, kEnoughThreads)) {
    return {Status::problem,
            format("XFERPLAN_MAX_THREADS allows {} on {}", counted(*system.max_threads, "thread"),
                   counted(cpus, "CPU")),
            "unset it, unless the other CPUs have work of their own"};
  }
  return {Status::ok, "neither XFERPLAN_DISABLE nor XFERPLAN_MAX_THREADS holds copies back"};
}

/// How the machine differs from the one that its profile measured.
std::vector<std::string> changes_since_calibration(const System& system) {
  std::vector<std::string> changes =
      detail::profile_caveats({*system.profile_gpu, *system.profile_cpu, "", *system.profile_cuda},
                              {*system.gpu, *system.cpu, "", *system.cuda});
  std::transform(changes.begin(), changes.end(), changes.begin(), cause_of);
  const unsigned near =
      system.allowed_cpus_on_gpu_node > 0U ? *system.allowed_cpus_on_gpu_node : *system.allowed_cpus;
  const unsigned cpus = std::min(near, system.cpus_within_quota.value_or(near));
  if (system.profile_cpus < std::min(cpus, kEnoughThreads)) {
    changes.push_back(format("the profile was measured with {}, so plans leave some of these {} unused",
                             counted(*system.profile_cpus, "CPU"), cpus));
  }
  const auto compare = [&](const char* copies, Fact<double> then, Fact<double> now) {
    if (then && now && std::max(*then / *now, *now / *then) > kStaleRatio) {
      changes.push_back(format("pinned {} reach {}, and the profile says {}", copies, format_rate(*now),
                               format_rate(*then)));
    }
  };
  compare("uploads", system.profile_up_rate, system.up_rate);
  compare("downloads", system.profile_down_rate, system.down_rate);
  return changes;
}

Verdict check_profile_fit(const System& system) {
  if (system.profile_error) {
    return {Status::problem, cause_of(*system.profile_error),
            format("correct or remove that, and {}", kCalibrate)};
  }
  if (!system.gpu) return {Status::unknown, kNeedsGpu};
  if (!system.profile_file) {
    return {Status::problem,
            "this machine has none, so each program starts from another machine's, and has to learn where it "
            "is wrong",
            kCalibrate};
  }
  const std::string name = format("{}, from {}", *system.profile_file, system.profile_date->substr(0, 10));
  if (const std::vector<std::string> changes = changes_since_calibration(system); !changes.empty()) {
    return {Status::problem, format("{}, is stale: {}", name, fmt::join(changes, "; ")), kCalibrate};
  }
  if (system.profile_missing_paths) {
    return {
        Status::problem,
        format("{}, has no curves for {}, so the routes that need them are left out or estimated, and a new "
               "calibration would gain",
               name, *system.profile_missing_paths),
        kCalibrate};
  }
  if (!system.up_rate)
    return {Status::unknown, name + ", is of this model of machine, but was not put to a test"};
  return {Status::ok, name + ", matches this machine and its pinned rates"};
}

Verdict check_profile(const System& system) {
  Verdict verdict = check_profile_fit(system);
  if (system.profile_skipped_curves) {
    verdict.evidence += "; " + skipped_curves_words(*system.profile_skipped_curves);
  }
  return verdict;
}

}  // namespace

std::string_view to_string(Status status) {
  return std::array{"ok", "problem", "unknown"}.at(detail::index_of(status));
}

std::vector<Finding> diagnose(const System& system) {
  return {{"driver", check_driver(system)},
          {"link", check_link(system)},
          {"bandwidth", check_bandwidth(system)},
          {"both-ways", check_both_ways(system)},
          {"numa", check_numa(system)},
          {"cpus", check_cpus(system)},
          {"huge-pages", check_huge_pages(system)},
          {"pinning", check_pinning(system)},
          {"settings", check_settings(system)},
          {"profile", check_profile(system)}};
}

}  // namespace xferplan::cli
