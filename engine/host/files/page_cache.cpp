#include "engine/host/files/page_cache.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/clock.hpp"
#include "base/finally.hpp"
#include "engine/host/page_probe.hpp"
#include "engine/host/pages.hpp"

namespace xferplan::detail {
namespace {

constexpr std::size_t kSamples = 8;
/// How far read-ahead runs in front of the threads.
constexpr std::size_t kLeadBytes = 32 * kMiB;
/// Linux limits each WILLNEED call to the disk's read-ahead window, which is this by default.
constexpr std::size_t kUsualWindowBytes = 128 * kKiB;

/// Prefetches the slice kLeadBytes ahead of this one and, near the start of the range, this one too.
template <typename Advise>
void advise_ahead(std::size_t total, std::size_t offset, std::size_t bytes, Advise advise) {
  for (std::size_t slice = offset < kLeadBytes ? offset : offset + kLeadBytes; slice <= offset + kLeadBytes;
       slice += kLeadBytes) {
    const std::size_t end = std::min(slice + bytes, total);
    // Each call asks for all the rest, so that a disk with a larger window gets larger requests.
    for (std::size_t from = slice; from < end; from += kUsualWindowBytes) {
      advise(from, end - from);
    }
  }
}

/// How many disk blocks this thread has read.
long blocks_read() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_inblock;
}

/// Whether this byte could be read without a disk. Afterwards it is cached either way.
bool reads_from_cache(int descriptor, off_t position) {
  std::byte byte{};
  const iovec into{&byte, 1};
  if (preadv2(descriptor, &into, 1, position, RWF_NOWAIT) >= 0) {
    return true;
  }
  if (errno == EAGAIN) {
    return false;
  }
  // overlayfs and tmpfs refuse RWF_NOWAIT, so read the byte and see whether that took a disk.
  const long before = blocks_read();
  return pread(descriptor, &byte, 1, position) >= 0 && blocks_read() == before;
}

}  // namespace

bool is_cached(std::span<const std::byte> mapping) {
  for (std::size_t sample = 0; sample < kSamples; ++sample) {
    if (!is_resident(&mapping[mapping.size() * (2 * sample + 1) / (2 * kSamples)])) {
      return false;
    }
  }
  return true;
}

bool is_cached(int descriptor, std::uint64_t offset, std::size_t bytes) {
  const std::size_t lead = offset % page_bytes();
  void* mapping =
      mmap(nullptr, lead + bytes, PROT_READ, MAP_SHARED, descriptor, static_cast<off_t>(offset - lead));
  if (mapping == MAP_FAILED) {
    return false;
  }
  const Finally unmap([&] { munmap(mapping, lead + bytes); });
  if (!is_cached({static_cast<const std::byte*>(mapping) + lead, bytes})) {
    return false;
  }
  // mincore() always says yes for other users' files, so try a read too. That caches its page, so each call
  // picks a different one.
  const std::uint64_t somewhere =
      offset + static_cast<std::uint64_t>(Clock::now().time_since_epoch().count()) % bytes;
  return reads_from_cache(descriptor, static_cast<off_t>(somewhere));
}

void read_ahead(int descriptor, std::uint64_t start, std::size_t total, std::size_t offset,
                std::size_t bytes) {
  advise_ahead(total, offset, bytes, [&](std::size_t from, std::size_t count) {
    posix_fadvise(descriptor, static_cast<off_t>(start + from), static_cast<off_t>(count),
                  POSIX_FADV_WILLNEED);
  });
}

void read_ahead(std::span<std::byte> mapping, std::size_t offset, std::size_t bytes) {
  advise_ahead(mapping.size(), offset, bytes, [&](std::size_t from, std::size_t count) {
    const std::size_t lead = reinterpret_cast<std::uintptr_t>(&mapping[from]) % page_bytes();
    madvise(&mapping[from] - lead, lead + count, MADV_WILLNEED);
  });
}

}  // namespace xferplan::detail
