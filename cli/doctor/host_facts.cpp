#include "cli/doctor/host_facts.hpp"

#include <algorithm>
#include <string>

#include "engine/host/cgroup.hpp"
#include "engine/host/numa.hpp"

namespace xferplan::cli {
namespace {

/// How many of a folder's entries pass the test.
template <typename Test>
Fact<unsigned> count_entries(const std::filesystem::path& folder, Test test) {
  std::error_code unreadable;
  const std::filesystem::directory_iterator entries(folder, unreadable);
  // A sandbox may show a folder that it leaves empty.
  if (entries == end(entries)) return std::nullopt;
  return static_cast<unsigned>(std::count_if(entries, end(entries), test));
}

bool is_nvidia_gpu(const std::filesystem::path& device) {
  // Class 3 is that of display controllers. A card's audio function and NVSwitches have others.
  return read_fact<std::string>(device / "vendor") == "0x10de" &&
         read_fact<std::string>(device / "class").value_or("").starts_with("0x03");
}

/// The word in brackets, from a file like "always [madvise] never".
Fact<std::string> read_choice(const std::filesystem::path& file) {
  std::ifstream words(file);
  std::string word;
  return std::getline(words, word, '[') && std::getline(words, word, ']') ? Fact<std::string>(word)
                                                                          : std::nullopt;
}

void read_huge_pages(const std::filesystem::path& root, System& system) {
  const std::filesystem::path folder = root / "sys/kernel/mm/transparent_hugepage";
  // Since Linux 6.8, each size of page may have a setting of its own.
  const Fact<std::string> own = read_choice(folder / "hugepages-2048kB/enabled");
  system.huge_pages = own && own != "inherit" ? own : read_choice(folder / "enabled");
  std::ifstream status(root / "proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("THP_enabled:")) system.process_may_use_huge_pages = line.ends_with('1');
  }
}

}  // namespace

void read_host(const std::filesystem::path& root, const std::vector<int>& allowed, System& system) {
  system.kernel_module = read_fact<std::string>(root / "sys/module/nvidia/version");
  system.gpus_on_bus = count_entries(root / "sys/bus/pci/devices", is_nvidia_gpu);
  system.numa_nodes = count_entries(root / "sys/devices/system/node", [](const std::filesystem::path& entry) {
    return entry.filename().native().starts_with("node");
  });
  system.allowed_cpus = static_cast<unsigned>(allowed.size());
  if (const auto near = detail::cpus_on_node(system.gpu_node.value_or(-1), allowed, root)) {
    system.allowed_cpus_on_gpu_node = static_cast<unsigned>(near->size());
  }
  if (detail::can_see_cpu_quota(root)) {
    system.cpus_within_quota = detail::cpu_budget(*system.allowed_cpus, root);
  }
  read_huge_pages(root, system);
}

}  // namespace xferplan::cli
