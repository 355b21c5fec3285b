#include "engine/host/cpu_model.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <array>
#include <cstring>
#include <fstream>
#include <map>
#include <string_view>

#include <fmt/format.h>

#include "engine/host/cpus.hpp"

namespace xferplan::detail {
namespace {

std::string trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t");
  if (first == std::string_view::npos) return "";
  return std::string(text.substr(first, text.find_last_not_of(" \t") + 1 - first));
}

}  // namespace

std::string cpu_model_from(std::istream& cpuinfo) {
  std::map<std::string, std::string> fields;
  for (std::string line; std::getline(cpuinfo, line) && !line.empty();) {
    if (const std::size_t colon = line.find(':'); colon != std::string::npos) {
      fields[trimmed(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
    }
  }
  if (fields.contains("CPU part")) {
    return fmt::format("Arm (implementer {} part {})", fields["CPU implementer"], fields["CPU part"]);
  }
  for (const char* key : {"model name", "cpu"}) {
    if (fields.contains(key)) return fields[key];
  }
  return "unknown";
}

#ifdef __x86_64__

// Asks the CPU itself: on some kernels, opening /proc/cpuinfo sleeps while it samples every core's clock.
std::string cpu_model() {
  constexpr unsigned kFirstBrandLeaf = 0x80000002;
  constexpr std::size_t kBrandLeaves = 3;
  std::array<unsigned, 4> registers{};
  auto& [eax, ebx, ecx, edx] = registers;

  std::array<char, kBrandLeaves * sizeof registers + 1> brand{};
  for (unsigned leaf = 0; leaf < kBrandLeaves; ++leaf) {
    __cpuid(kFirstBrandLeaf + leaf, eax, ebx, ecx, edx);
    std::memcpy(&brand[leaf * sizeof registers], registers.data(), sizeof registers);
  }

  // Family and model are each split in two fields, joined here as the kernel joins them.
  __cpuid(1, eax, ebx, ecx, edx);
  unsigned family = (eax >> 8) & 0xF;
  unsigned model = (eax >> 4) & 0xF;
  if (family == 0xF) family += (eax >> 20) & 0xFF;
  if (family >= 6) model += ((eax >> 16) & 0xF) << 4;
  return fmt::format("{} (family {} model {})", trimmed(brand.data()), family, model);
}

#else

std::string cpu_model() {
  std::ifstream cpuinfo("/proc/cpuinfo");
  return cpu_model_from(cpuinfo);
}

#endif

}  // namespace xferplan::detail
