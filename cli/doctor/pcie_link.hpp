#pragma once

#include <filesystem>
#include <string>

#include "cli/doctor/system.hpp"
#include "engine/device/driver_scopes.hpp"

// A GPU's PCIe link. A sandbox may hide it from sysfs, and containers may lack NVML, so both are
// asked.

namespace xferplan::cli {

/// NVML's view of one GPU. The library comes with the driver, so it is loaded only when needed.
class Nvml : detail::Immovable {
 public:
  explicit Nvml(const std::string& bus_id);
  ~Nvml();

  /// Calls an NVML function that gives one positive number for a device.
  [[nodiscard]] Fact<unsigned> ask(const char* function) const;

 private:
  void* library_;
  void* device_ = nullptr;
  bool started_;
};

/// From the sysfs under `root`.
void read_link(const std::filesystem::path& root, const std::string& bus_id, System& system);
/// What NVML knows replaces what sysfs said, which in a virtual machine may be made up.
void read_link(const Nvml& nvml, System& system);

}  // namespace xferplan::cli
