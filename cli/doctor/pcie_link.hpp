#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <string>

#include "cli/doctor/host_facts.hpp"
#include "cli/common/values.hpp"
#include "engine/device/driver_scopes.hpp"

// A GPU's PCIe link. A sandbox may hide it from sysfs, and containers may lack NVML, so both are
// asked.

namespace xferplan::cli {

/// NVML's view of one GPU. The library comes with the driver, so it is loaded only when needed.
class Nvml : detail::Immovable {
 public:
  explicit Nvml(const std::string& bus_id) : started_(call("nvmlInit_v2")) {
    call("nvmlDeviceGetHandleByPciBusId_v2", bus_id.c_str(), &device_);
  }
  ~Nvml() {
    if (started_) call("nvmlShutdown");
  }

  [[nodiscard]] Fact<unsigned> ask(const char* function) const {
    unsigned value = 0;
    return device_ != nullptr && call(function, device_, &value) && value > 0 ? Fact<unsigned>(value)
                                                                              : std::nullopt;
  }

 private:
  /// Whether the function exists, and succeeds.
  template <typename... Arguments>
  bool call(const char* name, Arguments... arguments) const {  // NOLINT(modernize-use-nodiscard)
    void* const function = library_ != nullptr ? dlsym(library_, name) : nullptr;
    return function != nullptr && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
  }

  void* library_ = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  void* device_ = nullptr;
  bool started_;
};

/// From a file like "16.0 GT/s PCIe", or "Unknown".
inline Fact<unsigned> read_generation(const std::filesystem::path& file) {
  constexpr std::array kTransferRates{2.5, 5.0, 8.0, 16.0, 32.0, 64.0};
  const auto* const found = std::find(kTransferRates.begin(), kTransferRates.end(), read_fact<double>(file));
  return found != kTransferRates.end() ? Fact<unsigned>(found - kTransferRates.begin() + 1) : std::nullopt;
}

inline Fact<unsigned> read_width(const std::filesystem::path& file) {
  constexpr unsigned kMostLanes = 32;  // A link that is not shown has 0, 63 or 255.
  const Fact<unsigned> lanes = read_fact<unsigned>(file);
  return lanes > 0U && lanes <= kMostLanes ? lanes : std::nullopt;
}

inline void read_link(const std::filesystem::path& root, const std::string& bus_id, System& system) {
  const std::filesystem::path device = root / "sys/bus/pci/devices" / lower_case(bus_id);
  system.link_generation = read_generation(device / "current_link_speed");
  system.link_width = read_width(device / "current_link_width");
  system.gpu_generation = read_generation(device / "max_link_speed");
  system.gpu_width = read_width(device / "max_link_width");
}

/// What NVML knows replaces what sysfs said, which in a virtual machine may be made up.
inline void read_link(const Nvml& nvml, System& system) {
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
