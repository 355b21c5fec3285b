#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <cstring>

#include "tests/support/fake_memory.hpp"

namespace xferplan::test {

/// Few, so that every thread takes several items.
inline constexpr std::size_t kGpuThreads = std::size_t{3} * detail::kWarpThreads;

/// Memory as a kernel sees it. It fails the test for an access that is not aligned, or not wholly allocated.
class KernelMemory {
 public:
  explicit KernelMemory(const FakeMemory& memory) : memory_(&memory) {}

  template <typename Value>
  [[nodiscard]] Value load(std::uintptr_t address) const {
    Value value{};
    if (const std::byte* bytes = reach(address, sizeof value, alignof(Value), false)) {
      std::memcpy(&value, bytes, sizeof value);
    }
    return value;
  }

  template <typename Value>
  void store(std::uintptr_t address, Value value) const {
    if (std::byte* bytes = reach(address, sizeof value, alignof(Value), true)) {
      std::memcpy(bytes, &value, sizeof value);
    }
  }

  // Every flag and counter is sequentially consistent, so the fences have nothing left to do.
  [[nodiscard]] std::uint64_t read_flag(std::uintptr_t address) const {
    return word<std::uint64_t>(address).load();
  }
  void write_flag(std::uintptr_t address, std::uint64_t value) const { word<std::uint64_t>(address) = value; }
  static void fence_gpu() {}
  static void fence_system() {}
  // NOLINTNEXTLINE(modernize-use-nodiscard): as with atomicAdd(), the old value is often not needed.
  std::uint32_t add(std::uintptr_t address, std::uint32_t value) const {
    return word<std::uint32_t>(address).fetch_add(value);
  }
  [[nodiscard]] std::uint32_t compare_exchange(std::uintptr_t address, std::uint32_t expected,
                                               std::uint32_t value) const {
    word<std::uint32_t>(address).compare_exchange_strong(expected, value);
    return expected;
  }

 private:
  template <typename Word>
  [[nodiscard]] std::atomic_ref<Word> word(std::uintptr_t address) const {
    static Word lost = 0;
    auto* found = reinterpret_cast<Word*>(reach(address, sizeof lost, alignof(Word), true));
    return std::atomic_ref(found != nullptr ? *found : lost);
  }

  std::byte* reach(std::uintptr_t address, std::size_t bytes, std::size_t alignment, bool writing) const {
    if (address % alignment != 0) {
      ADD_FAILURE() << "a kernel made a misaligned access of " << bytes << " bytes";
    }
    const FakeMemory::Window& window = window_for(address, bytes);
    if (writing && window.read_only) {
      ADD_FAILURE() << "a kernel wrote read-only memory";
    }
    return window.data != nullptr ? window.data + (address - window.address) : nullptr;
  }

  const FakeMemory::Window& window_for(std::uintptr_t address, std::size_t bytes) const {
    for (const FakeMemory::Window& window : recent_) {
      if (address - window.address < window.bytes && bytes <= window.bytes - (address - window.address)) {
        return window;
      }
    }
    return recent_.at(next_++ % recent_.size()) = memory_->window_for_kernels(address, bytes);
  }

  const FakeMemory* memory_;
  mutable std::array<FakeMemory::Window, 4> recent_{};
  mutable std::size_t next_ = 0;
};

}  // namespace xferplan::test
