#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <xferplan/error.hpp>

#include "engine/device/driver.hpp"

namespace xferplan::test {

/// The values of cudaError_t that the fake reports.
enum class Status : int {  // NOLINT(performance-enum-size): as Error::cuda_status() gives them.
  invalid_value = 1,
  out_of_memory = 2,
  illegal_address = 700,
  already_registered = 712,
  capture_unsupported = 900,
  injected = 999,
};

[[nodiscard]] Error refusal(Status status, const char* cause);

/// The fake's allocations and registrations. Device addresses are inaccessible pages, so the host crashes if
/// it touches them; their bytes lie elsewhere. Safe from many threads.
class FakeMemory {
 public:
  /// Device or managed memory, zeroed. `owner` gives the space, device, context and size.
  [[nodiscard]] void* allocate(detail::Allocation owner);
  void free(void* memory);
  /// As cuMemAddressReserve and cuMemMap: adjacent parts, of which each gives its space, rights, device and
  /// size. Each is freed by itself.
  [[nodiscard]] std::byte* map_parts(std::span<const detail::Allocation> parts);

  /// Returns an alias that differs from the host's address. Refuses overlaps, and unwritable memory unless
  /// `read_only`.
  detail::DeviceAddress pin(const void* memory, std::size_t bytes, bool read_only, int device);
  void unpin(const void* memory);

  [[nodiscard]] detail::Allocation locate(const void* address) const;
  /// Throws, as CUDA does, if the range runs out of the allocation or the mappings in which it starts, or is
  /// to be written and is read-only.
  [[nodiscard]] detail::Space check(const void* memory, std::size_t bytes, bool writing) const;

  /// Where the bytes are that a GPU reaches at a device address, a pinned one or an alias.
  /// Fails the test and returns null if they are not all allocated or pinned at this moment.
  [[nodiscard]] std::byte* reach(const void* memory, std::size_t bytes) const;
  [[nodiscard]] std::byte* reach(detail::DeviceAddress address, std::size_t bytes) const;

  /// A whole allocation, by the address that a kernel uses for it.
  struct Window {
    detail::DeviceAddress address = 0;
    std::size_t bytes = 0;
    std::byte* data = nullptr;
    bool read_only = false;
  };
  /// As reach(), but pinned memory must be named by its alias.
  [[nodiscard]] Window window_for_kernels(detail::DeviceAddress address, std::size_t bytes) const;
  [[nodiscard]] static detail::DeviceAddress alias_of(const void* pinned);

  /// Drops what the device's contexts held.
  void reset(int device);

  [[nodiscard]] std::size_t device_bytes() const { return bytes_in(detail::Space::device); }
  [[nodiscard]] std::size_t pinned_bytes() const { return bytes_in(detail::Space::pinned); }
  [[nodiscard]] std::size_t peak_pinned_bytes() const;
  void forget_peak();

 private:
  struct Region {
    detail::Allocation allocation;
    std::byte* data = nullptr;
    std::shared_ptr<std::byte> pages;
  };

  /// The last region that overlaps the range, or null.
  [[nodiscard]] const Region* overlapping(std::uintptr_t address, std::size_t bytes) const;
  /// The region in which the range starts, if that and the mappings after it hold it all. Otherwise null.
  [[nodiscard]] const Region* holding(std::uintptr_t address, std::size_t bytes, bool writing = false) const;
  [[nodiscard]] std::size_t bytes_in(detail::Space space) const;
  void remove(const void* memory, bool pinned);

  mutable std::recursive_mutex mutex_;
  std::map<std::uintptr_t, Region> regions_;
  std::size_t peak_pinned_bytes_ = 0;
};

}  // namespace xferplan::test
