#include "engine/host/cgroup.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>

namespace xferplan::detail {
namespace {

namespace fs = std::filesystem;

/// This process's place in the hierarchy that has the CPU controller.
struct Membership {
  bool version1 = false;
  fs::path group;
};

struct Mount {
  fs::path group;  ///< The group that the mount shows at its top: in a container, often not the root.
  fs::path folder;
};

bool lists_cpu(const std::string& names) { return ("," + names + ",").find(",cpu,") != std::string::npos; }

/// Lines are "id:controllers:group". A controller that v1 holds is absent from v2, whose id is 0.
std::optional<Membership> find_membership(const fs::path& root) {
  std::optional<Membership> version2;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, group);) {
    if (lists_cpu(controllers)) return Membership{.version1 = true, .group = group};
    if (id == "0") version2 = Membership{.version1 = false, .group = group};
  }
  return version2;
}

/// mountinfo writes spaces and backslashes, which systemd's group names have, as \040 and \134.
std::string unescaped(std::string field) {
  for (std::size_t at = field.find('\\'); at != std::string::npos && at + 3 < field.size();
       at = field.find('\\', at + 1)) {
    unsigned char code = 0;
    std::from_chars(field.data() + at + 1, field.data() + at + 4, code, 8);
    field.replace(at, 4, 1, static_cast<char>(code));
  }
  return field;
}

/// Lines are "id parent device group folder ... - type source options".
std::optional<Mount> find_mount(const fs::path& root, bool version1) {
  std::ifstream file(root / "proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    if (line.find(version1 ? " - cgroup " : " - cgroup2 ") == std::string::npos) continue;
    if (version1 && !lists_cpu(line.substr(line.rfind(' ') + 1))) continue;
    std::string skipped;
    std::string group;
    std::string folder;
    std::istringstream(line) >> skipped >> skipped >> skipped >> group >> folder;
    return Mount{.group = unescaped(group), .folder = root / fs::path(unescaped(folder)).relative_path()};
  }
  return std::nullopt;
}

/// Rounds down, because a group that overruns its quota has all its threads stopped until the next period.
unsigned within_quota(unsigned cpus, const fs::path& folder, bool version1) {
  // No limit is "max" in v2, which reads as 0, and -1 in v1.
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (version1) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    if (quota > 0) std::ifstream(folder / "cpu.cfs_period_us") >> period;
  } else {
    std::ifstream(folder / "cpu.max") >> quota >> period;
  }
  return quota > 0 && period > 0 ? static_cast<unsigned>(std::min<std::int64_t>(cpus, quota / period)) : cpus;
}

}  // namespace

unsigned cpu_budget(unsigned cpus, const fs::path& root) {
  const std::optional<Membership> membership = find_membership(root);
  const std::optional<Mount> mount = membership ? find_mount(root, membership->version1) : std::nullopt;
  if (membership && mount) {
    fs::path folder = mount->folder;
    cpus = within_quota(cpus, folder, membership->version1);
    for (const fs::path& name : membership->group.lexically_relative(mount->group)) {
      if (name == "." || name == "..") break;  // The group is the mount's top, or is not visible from here.
      folder /= name;
      cpus = within_quota(cpus, folder, membership->version1);
    }
  }
  return std::max(cpus, 1U);
}

bool can_see_cpu_quota(const fs::path& root) {
  const std::optional<Membership> membership = find_membership(root);
  return membership && find_mount(root, membership->version1);
}

}  // namespace xferplan::detail
