#include "engine/host/page_probe.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>

#include "engine/host/memory_map.hpp"
#include "engine/host/pages.hpp"

namespace xferplan::detail {
namespace {

/// From this size on, it pays to sample more pages and to read /proc/self/maps.
constexpr std::size_t kThoroughBytes = 16 * kMiB;

// A bit of a pagemap entry, from the kernel's admin-guide/mm/pagemap.
constexpr std::uint64_t kPresent = std::uint64_t{1} << 63;

/// Kept open, since opening it for each probe costs too much. But after fork it still shows the parent, and
/// the application may close it and reuse its number. So a unique file position, which pread() leaves alone,
/// marks it as ours.
int pagemap_descriptor() {
  const off_t mark = (off_t{0x78666572} << 32) + getpid();
  const auto open_marked = [mark] {
    const int opened = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (opened >= 0 && lseek(opened, mark, SEEK_SET) != mark) {
      close(opened);
      return -1;
    }
    return opened;
  };
  static std::atomic<int> kept{open_marked()};
  if (int seen = kept; seen >= 0 && lseek(seen, 0, SEEK_CUR) != mark) {
    if (const int fresh = open_marked(); !kept.compare_exchange_strong(seen, fresh) && fresh != seen) {
      close(fresh);
    }
  }
  return kept;
}

/// The page's entry in the process's page table. If that cannot be read, the page counts as present.
std::uint64_t page_entry(int pagemap, std::uintptr_t address) {
  std::uint64_t entry = 0;
  const auto offset = static_cast<off_t>(address / page_bytes() * sizeof entry);
  return pread(pagemap, &entry, sizeof entry, offset) == sizeof entry ? entry : kPresent;
}

}  // namespace

bool is_resident(const std::byte* address) {
  const std::byte* page = address - reinterpret_cast<std::uintptr_t>(address) % page_bytes();
  unsigned char resident = 0;
  return mincore(const_cast<std::byte*>(page), 1, &resident) == 0 && (resident & 1U) != 0;
}

bool lies_in_a_file(const void* memory, std::size_t bytes) {
  return bytes >= kThoroughBytes && maps_a_file(reinterpret_cast<std::uintptr_t>(memory) + bytes / 2);
}

Memory probe_pages(const void* memory, std::size_t bytes, Direction direction) {
  const int pagemap = pagemap_descriptor();
  if (pagemap < 0) {
    return Memory::pageable;
  }
  const bool thorough = bytes >= kThoroughBytes;
  const std::size_t samples = thorough ? 3 : 1;
  std::size_t absent = 0;
  const std::byte* absent_page = nullptr;
  for (std::size_t sample = 1; sample <= samples; ++sample) {
    // Not the ends, which an allocator's bookkeeping may have touched.
    const std::byte* page = static_cast<const std::byte*>(memory) + bytes / (samples + 1) * sample;
    if ((page_entry(pagemap, reinterpret_cast<std::uintptr_t>(page)) & kPresent) == 0) {
      ++absent;
      absent_page = page;
    }
  }
  if (2 * absent < samples) {
    return Memory::pageable;
  }
  // A large upload of never-written memory is unlikely, so check whether an absent source maps a file.
  const bool file = is_resident(absent_page) || (thorough && direction == Direction::up &&
                                                 maps_a_file(reinterpret_cast<std::uintptr_t>(absent_page)));
  return file ? Memory::file_mapped : Memory::untouched;
}

}  // namespace xferplan::detail
