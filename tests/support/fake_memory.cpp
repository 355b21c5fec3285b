#include "tests/support/fake_memory.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <fstream>
#include <string>

#include "base/address.hpp"
#include "engine/host/pages.hpp"
#include "tests/support/no_faults.hpp"

namespace xferplan::test {
namespace {

using detail::address_of;
using detail::Allocation;
using detail::Neighbours;
using detail::Space;

/// No host address has this bit, so the host crashes if it takes an alias for a pointer.
constexpr detail::DeviceAddress kAliasBit = detail::DeviceAddress{1} << 62;

bool is_mapped(std::uintptr_t address, std::size_t bytes, bool for_writing) {
  const std::uintptr_t end = address + bytes;
  std::ifstream maps("/proc/self/maps");
  std::uintptr_t from = 0;
  std::uintptr_t to = 0;
  char dash = 0;
  for (std::string rest; address < end && std::getline(maps >> std::hex >> from >> dash >> to, rest);) {
    if (from <= address && address < to && rest.starts_with(for_writing ? " rw" : " r")) {
      address = to;
    }
  }
  return address >= end;
}

}  // namespace

Error refusal(Status status, const char* cause) {
  return {status == Status::out_of_memory ? ErrorCode::out_of_memory : ErrorCode::cuda,
          fmt::format("the fake GPU refused a call: {}; see the test", cause), static_cast<int>(status)};
}

void* FakeMemory::allocate(Allocation owner) { return map_parts({&owner, 1}); }

std::byte* FakeMemory::map_parts(std::span<const Allocation> parts) {
  const NoFaults no_faults;
  std::size_t bytes = 0;
  for (const Allocation& part : parts) {
    bytes += part.bytes;
  }
  // Maps the inaccessible device addresses, a guard page, and then the real bytes.
  const std::size_t half = detail::round_up(bytes, detail::page_bytes()) + detail::page_bytes();
  void* base = mmap(nullptr, 2 * half, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (base == MAP_FAILED) {
    throw refusal(Status::out_of_memory, "no memory is left");
  }
  const std::shared_ptr<std::byte> pages(static_cast<std::byte*>(base),
                                         [half](std::byte* mapped) { munmap(mapped, 2 * half); });
  std::byte* const data = pages.get() + half;
  mprotect(data, bytes, PROT_READ | PROT_WRITE);
  std::byte* const memory = parts.front().space == Space::managed ? data : pages.get();
  const std::scoped_lock lock(mutex_);
  std::size_t offset = 0;
  for (Allocation part : parts) {
    part.base = address_of(memory + offset);
    regions_[part.base] = {part, data + offset, pages};
    offset += part.bytes;
  }
  return memory;
}

detail::DeviceAddress FakeMemory::pin(const void* memory, std::size_t bytes, bool read_only, int device) {
  const NoFaults no_faults;
  const std::uintptr_t base = address_of(memory);
  if (bytes == 0 || !is_mapped(base, bytes, !read_only)) {
    throw refusal(Status::invalid_value, "the pages cannot be pinned with that access");
  }
  const std::scoped_lock lock(mutex_);
  if (overlapping(base, bytes) != nullptr) {
    throw refusal(Status::already_registered, "part of it is pinned already");
  }
  regions_[base] = {{.space = Space::pinned,
                     .neighbours = Neighbours::host_memory,
                     .read_only = read_only,
                     .device = device,
                     .base = base,
                     .bytes = bytes},
                    static_cast<std::byte*>(const_cast<void*>(memory)),
                    nullptr};
  peak_pinned_bytes_ = std::max(peak_pinned_bytes_, pinned_bytes());
  return alias_of(memory);
}

void FakeMemory::free(void* memory) { remove(memory, false); }

void FakeMemory::unpin(const void* memory) { remove(memory, true); }

void FakeMemory::remove(const void* memory, bool pinned) {
  const std::scoped_lock lock(mutex_);
  const auto found = regions_.find(address_of(memory));
  ASSERT_TRUE(found != regions_.end() && (found->second.pages == nullptr) == pinned)
      << (pinned ? "unpinned memory that was not pinned" : "freed memory that was not allocated");
  regions_.erase(found);
}

const FakeMemory::Region* FakeMemory::overlapping(std::uintptr_t address, std::size_t bytes) const {
  const auto after = regions_.lower_bound(address + bytes);
  if (after == regions_.begin()) {
    return nullptr;
  }
  const Region& region = std::prev(after)->second;
  return region.allocation.base + region.allocation.bytes > address ? &region : nullptr;
}

const FakeMemory::Region* FakeMemory::holding(std::uintptr_t address, std::size_t bytes, bool writing) const {
  const Region* const first = overlapping(address, 1);
  for (const Region* region = first; region != nullptr;) {
    const Allocation& part = region->allocation;
    if (part.space == Space::unmapped || (writing && part.read_only)) {
      break;
    }
    if (address + bytes <= part.base + part.bytes) {
      return first;
    }
    region = part.neighbours == Neighbours::mappings ? overlapping(part.base + part.bytes, 1) : nullptr;
  }
  return nullptr;
}

Allocation FakeMemory::locate(const void* address) const {
  const std::scoped_lock lock(mutex_);
  const Region* region = overlapping(address_of(address), 1);
  return region != nullptr ? region->allocation : Allocation{};
}

Space FakeMemory::check(const void* memory, std::size_t bytes, bool writing) const {
  const std::scoped_lock lock(mutex_);
  if (overlapping(address_of(memory), 1) == nullptr) {
    return Space::unregistered;
  }
  const Region* region = holding(address_of(memory), bytes, writing);
  if (region == nullptr) {
    throw refusal(Status::invalid_value, "the copy leaves its allocation, or writes read-only memory");
  }
  return region->allocation.space;
}

std::byte* FakeMemory::reach(const void* memory, std::size_t bytes) const {
  return reach(address_of(memory), bytes);
}

std::byte* FakeMemory::reach(detail::DeviceAddress address, std::size_t bytes) const {
  address &= ~kAliasBit;
  const std::scoped_lock lock(mutex_);
  const Region* region = holding(address, bytes);
  if (region == nullptr) {
    ADD_FAILURE() << "the GPU reached for " << bytes << " bytes that are neither allocated nor pinned";
    return nullptr;
  }
  return region->data + (address - region->allocation.base);
}

FakeMemory::Window FakeMemory::window_for_kernels(detail::DeviceAddress address, std::size_t bytes) const {
  const std::scoped_lock lock(mutex_);
  if (reach(address, bytes) == nullptr) {
    return {};
  }
  const Region& region = *overlapping(address & ~kAliasBit, bytes);
  EXPECT_EQ(region.allocation.space == Space::pinned, (address & kAliasBit) != 0)
      << "a kernel used a host address";
  return {region.allocation.base | (address & kAliasBit), region.allocation.bytes, region.data,
          region.allocation.read_only};
}

detail::DeviceAddress FakeMemory::alias_of(const void* pinned) { return address_of(pinned) | kAliasBit; }

void FakeMemory::reset(int device) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(regions_, [&](const auto& entry) { return entry.second.allocation.device == device; });
}

std::size_t FakeMemory::bytes_in(Space space) const {
  const std::scoped_lock lock(mutex_);
  std::size_t bytes = 0;
  for (const auto& [base, region] : regions_) {
    bytes += region.allocation.space == space ? region.allocation.bytes : 0;
  }
  return bytes;
}

std::size_t FakeMemory::peak_pinned_bytes() const {
  const std::scoped_lock lock(mutex_);
  return peak_pinned_bytes_;
}

void FakeMemory::forget_peak() {
  const std::scoped_lock lock(mutex_);
  peak_pinned_bytes_ = pinned_bytes();
}

}  // namespace xferplan::test
