#include "cli/doctor/pcie_link.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "cli/common/values.hpp"
#include "cli/doctor/host_facts.hpp"

namespace xferplan::cli {
namespace {

/// Whether the function exists, and succeeds.
template <typename... Arguments>
bool call(void* library, const char* name, Arguments... arguments) {
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  return function != nullptr && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

/// From a file like "16.0 GT/s PCIe", or "Unknown".
Fact<unsigned> read_generation(const std::filesystem::path& file) {
  constexpr std::array kTransferRates{2.5, 5.0, 8.0, 16.0, 32.0, 64.0};
  const auto* const found = std::find(kTransferRates.begin(), kTransferRates.end(), read_fact<double>(file));
  return found != kTransferRates.end() ? Fact<unsigned>(found - kTransferRates.begin() + 1) : std::nullopt;
}

Fact<unsigned> read_width(const std::filesystem::path& file) {
  constexpr unsigned kMostLanes = 32;  // A link that is not shown has 0, 63 or 255.
  const Fact<unsigned> lanes = read_fact<unsigned>(file);
  return lanes > 0U && lanes <= kMostLanes ? lanes : std::nullopt;
}

}  // namespace

Nvml::Nvml(const std::string& bus_id)
    : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW)), started_(call(library_, "nvmlInit_v2")) {
  call(library_, "nvmlDeviceGetHandleByPciBusId_v2", bus_id.c_str(), &device_);
}

Nvml::~Nvml() {
  if (started_) call(library_, "nvmlShutdown");
}

Fact<unsigned> Nvml::ask(const char* function) const {
  unsigned value = 0;
  return device_ != nullptr && call(library_, function, device_, &value) && value > 0 ? Fact<unsigned>(value)
                                                                                      : std::nullopt;
}

void read_link(const std::filesystem::path& root, const std::string& bus_id, System& system) {
  const std::filesystem::path device = root / "sys/bus/pci/devices" / lower_case(bus_id);
  system.link_generation = read_generation(device / "current_link_speed");
  system.link_width = read_width(device / "current_link_width");
  system.gpu_generation = read_generation(device / "max_link_speed");
  system.gpu_width = read_width(device / "max_link_width");
}

void read_link(const Nvml& nvml, System& system) {
  const auto update = [&](Fact<unsigned>& fact, const char* function) {
    if (const Fact<unsigned> answer = nvml.ask(function)) fact = answer;
  };
  update(system.link_generation, "nvmlDeviceGetCurrPcieLinkGeneration");
  update(system.link_width, "nvmlDeviceGetCurrPcieLinkWidth");
  update(system.slot_generation, "nvmlDeviceGetMaxPcieLinkGeneration");
  update(system.gpu_generation, "nvmlDeviceGetGpuMaxPcieLinkGeneration");
  // NVML's widest may be the slot's, where that is the narrower.
  system.gpu_width = std::max(system.gpu_width, nvml.ask("nvmlDeviceGetMaxPcieLinkWidth"));
}

}  // namespace xferplan::cli
