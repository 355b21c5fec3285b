#include "engine/host/cpus.hpp"

#include <dlfcn.h>
#include <sched.h>
#include <strings.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>

#include "engine/host/cgroup.hpp"

namespace xferplan::detail {
namespace {

constexpr unsigned kThreadsOfOneCore = 2;

/// One cpu_set_t holds 1024 CPUs, and Linux can be built for up to 8192.
using CpuMask = std::array<cpu_set_t, 8>;

CpuMask mask_of(const std::vector<int>& cpus) noexcept {
  CpuMask mask{};
  for (const int cpu : cpus) {
    CPU_SET_S(static_cast<std::size_t>(cpu), sizeof mask, mask.data());
  }
  return mask;
}

/// Empty on failure.
CpuMask affinity_of(pid_t thread) noexcept {
  CpuMask mask{};
  ::sched_getaffinity(thread, sizeof mask, mask.data());
  return mask;
}

/// Read when the library is loaded, which for a linked program is before main().
const CpuMask kMaskAtLoad = affinity_of(::getpid());

void add(CpuMask& mask, const CpuMask& more) { CPU_OR_S(sizeof mask, mask.data(), mask.data(), more.data()); }

/// An OpenMP runtime may have bound the main thread before this library was loaded. It made its places from
/// the CPUs that it found, and the threads that exist lie on them too.
void add_openmp_cpus(CpuMask& mask) {
  const auto places = reinterpret_cast<int (*)()>(::dlsym(RTLD_DEFAULT, "omp_get_num_places"));
  const auto size_of = reinterpret_cast<int (*)(int)>(::dlsym(RTLD_DEFAULT, "omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(::dlsym(RTLD_DEFAULT, "omp_get_place_proc_ids"));
  for (int place = 0; places != nullptr && size_of != nullptr && list != nullptr && place < places();
       ++place) {
    std::vector<int> cpus(static_cast<std::size_t>(size_of(place)));
    list(place, cpus.data());
    add(mask, mask_of(cpus));
  }
  std::error_code error;
  for (std::filesystem::directory_iterator thread("/proc/self/task", error), end; !error && thread != end;
       thread.increment(error)) {
    add(mask, affinity_of(std::stoi(thread->path().filename())));
  }
}

}  // namespace

bool openmp_binds_threads() {
  // NOLINTBEGIN(concurrency-mt-unsafe): as for any reader of the environment.
  if (const char* bind = std::getenv("OMP_PROC_BIND")) {
    return ::strcasecmp(bind, "false") != 0;
  }
  return std::ranges::any_of(std::array{"OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
  // NOLINTEND(concurrency-mt-unsafe)
}

Cpus usable_cpus() {
  CpuMask mask = kMaskAtLoad;
  add(mask, affinity_of(::getpid()));
  add(mask, affinity_of(0));
  const bool is_bound = openmp_binds_threads();
  if (is_bound) {
    add_openmp_cpus(mask);
  }

  Cpus cpus;
  const auto count = static_cast<unsigned>(CPU_COUNT_S(sizeof mask, mask.data()));
  for (std::size_t cpu = 0; cpus.allowed.size() < count; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.allowed.push_back(static_cast<int>(cpu));
  }
  if (cpus.allowed.empty()) cpus.allowed.push_back(std::max(::sched_getcpu(), 0));
  cpus.budget = cpu_budget(count, "/");
  cpus.is_held_by_openmp = is_bound && count <= kThreadsOfOneCore;
  return cpus;
}

void confine_this_thread(const std::vector<int>& cpus) noexcept {
  const CpuMask mask = mask_of(cpus);
  ::sched_setaffinity(0, sizeof mask, mask.data());
}

void ask_for_prompt_wakeups() noexcept {
  // By default, a sleep may last 50 us longer than was asked.
  constexpr unsigned long kSlackNanoseconds = 5'000;
  ::prctl(PR_SET_TIMERSLACK, kSlackNanoseconds);

  // The first version of struct sched_attr, which glibc declares only from 2.41 on.
  struct {
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t runtime, deadline, period;
  } attributes{};
  // From Linux 6.12 on, a thread with a shorter time slice preempts the running one when it wakes. Earlier
  // kernels ignore the request.
  if (::syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) == 0 &&
      attributes.policy == SCHED_OTHER) {
    attributes.runtime = 100'000;
    ::syscall(SYS_sched_setattr, 0, &attributes, 0);
  }
}

}  // namespace xferplan::detail
