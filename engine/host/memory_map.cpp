#include "engine/host/memory_map.hpp"

#include <fstream>
#include <limits>
#include <string>

namespace xferplan::detail {
namespace {

/// One line of /proc/self/maps.
struct Area {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  std::string permissions;
  std::uint64_t inode = 0;
};

/// Reads on to the area that holds the address. False if none does. Areas are listed in rising order.
bool find_area(std::istream& maps, std::uintptr_t address, Area& area) {
  char dash = 0;
  std::string skipped;
  while (maps >> std::hex >> area.begin >> dash >> area.end >> area.permissions >> skipped >> skipped >>
         std::dec >> area.inode) {
    maps.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
    if (address < area.end) {
      return address >= area.begin;
    }
  }
  return false;
}

}  // namespace

bool maps_a_file(std::uintptr_t address) {
  std::ifstream maps("/proc/self/maps");
  Area area;
  return find_area(maps, address, area) && area.inode != 0;
}

bool is_accessible(std::uintptr_t address, std::size_t bytes, bool for_writing) {
  std::ifstream maps("/proc/self/maps");
  Area area;
  for (std::uintptr_t next = address; next - address < bytes; next = area.end) {
    if (!find_area(maps, next, area) || !area.permissions.starts_with(for_writing ? "rw" : "r")) {
      return false;
    }
  }
  return true;
}

}  // namespace xferplan::detail
