#include "cli/doctor/doctor.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/resource.h>
#include <unistd.h>

#include <sstream>
#include <xferplan/error.hpp>

#include "cli/common/table.hpp"
#include "cli/common/words.hpp"
#include "cli/doctor/host_facts.hpp"
#include "cli/doctor/link_rates.hpp"
#include "cli/doctor/pcie_link.hpp"
#include "engine/host/cpus.hpp"
#include "engine/host/pages.hpp"
#include "engine/host/topology.hpp"
#include "engine/profiles/profile_choice.hpp"

namespace xferplan::cli {
namespace {

constexpr std::size_t kEvidenceColumns = 76;

void read_process(const detail::Environment& environment, System& system) {
  system.cpu = detail::cpu_model();
  system.online_cpus = static_cast<unsigned>(sysconf(_SC_NPROCESSORS_ONLN));
  if (rlimit limit{}; getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    system.lockable_bytes = limit.rlim_cur;
  }
  system.max_pinned_bytes = environment.limits.max_pinned_bytes;
  system.max_threads = environment.limits.max_threads;
  system.disabled = environment.disable;
}

void read_profile(const detail::Machine& machine, const detail::Environment& environment,
                  System& system) try {
  const detail::ChosenProfile chosen = detail::choose_profile(machine, environment);
  if (chosen.file.empty()) {
    // The last note says only that there is no profile. One before it says why.
    if (chosen.notes.size() > 1) system.profile_error = chosen.notes.front();
    return;
  }
  const detail::ProfileData& data = chosen.profile.data();
  const auto pinned_rate = [&](Direction direction) {
    return kBytesEachWay /
           data.curves.at({detail::Path::cuda, direction, Memory::pinned}).seconds(kBytesEachWay);
  };
  system.profile_file = chosen.file;
  system.profile_date = data.calibrated;
  system.profile_gpu = data.machine.gpu;
  system.profile_cpu = data.machine.cpu;
  system.profile_cuda = data.machine.driver;
  system.profile_cpus = data.machine.cpus;
  system.profile_up_rate = pinned_rate(Direction::up);
  system.profile_down_rate = pinned_rate(Direction::down);
  const std::vector<std::string_view> missing = data.missing_paths();
  if (!missing.empty()) system.profile_missing_paths = fmt::to_string(fmt::join(missing, ", "));
  if (data.skipped_curves > 0) system.profile_skipped_curves = data.skipped_curves;
} catch (const Error& error) {
  system.profile_error = error.what();
}

/// Pins memory as the ring does, times copies of it, and reads the link while they keep it awake.
void try_gpu(detail::Driver& driver, const detail::Topology& topology, System& system) {
  const detail::DeviceScope scope(driver, topology.device);
  const auto memory = detail::Mapping::for_pinning(2 * kBytesEachWay, topology.gpu.numa_node);
  try {
    driver.pin(memory.data(), 2 * kBytesEachWay, false);
  } catch (const Error& error) {
    system.pin_error = error.what();
    return;
  }
  const detail::Finally unpin([&] { driver.unpin(memory.data()); });
  system.pinned_bytes = 2 * kBytesEachWay;
  const Nvml nvml(topology.gpu.pci_bus_id);
  measure_link_rates(driver, memory.data(), system, [&] {
    read_link("/", topology.gpu.pci_bus_id, system);
    read_link(nvml, system);
  });
}

System describe_system(std::optional<int> device) {
  const detail::Environment environment = detail::Environment::read();
  System system;
  read_process(environment, system);
  detail::Machine machine;
  detail::Driver* driver = nullptr;
  try {
    driver = &detail::system_driver();
    const detail::Topology topology = detail::Topology::survey(*driver, device);
    machine = topology.machine;
    system.gpu = topology.gpu.model;
    system.cuda = topology.gpu.driver;
    if (topology.gpu.numa_node >= 0) system.gpu_node = topology.gpu.numa_node;
    try_gpu(*driver, topology, system);
  } catch (const Error& error) {
    // A wrong number in --device is no fault of the machine's.
    if (driver != nullptr && error.code() == ErrorCode::no_device) throw;
    system.cuda_error = error.what();
  }
  system.openmp_binds_threads = detail::openmp_binds_threads();
  read_host("/", detail::usable_cpus().allowed, system);
  read_profile(machine, environment, system);
  return system;
}

/// Adds `text` in the last column, on as many rows as it needs.
void add_wrapped(std::vector<Row>& rows, Row first, const std::string& text) {
  rows.push_back(std::move(first));
  std::istringstream words(detail::one_line(text, text.size()));
  for (std::string word; words >> word;) {
    if (!rows.back().back().empty() && rows.back().back().size() + word.size() > kEvidenceColumns) {
      rows.emplace_back(rows.back().size());
    }
    rows.back().back() += word + ' ';
  }
}

}  // namespace

DoctorResult doctor(std::optional<int> device) {
  const System system = describe_system(device);
  return {system, diagnose(system)};
}

std::string to_text(const DoctorResult& result) {
  std::vector<Row> rows;
  unsigned problems = 0;
  unsigned unknown = 0;
  for (const auto& [check, verdict] : result.findings) {
    const bool is_problem = verdict.status == Status::problem;
    problems += is_problem ? 1 : 0;
    unknown += verdict.status == Status::unknown ? 1 : 0;
    add_wrapped(rows,
                {is_problem ? "PROBLEM" : std::string(to_string(verdict.status)), std::string(check), ""},
                verdict.evidence);
    if (is_problem) add_wrapped(rows, Row(3), "Remedy: " + verdict.remedy);
  }
  return fmt::format("{} and {} unknown in {}\n{}", counted(problems, "problem"), unknown,
                     counted(result.findings.size(), "check"), format_table("<<<", rows));
}

}  // namespace xferplan::cli
