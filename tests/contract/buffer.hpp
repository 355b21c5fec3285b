#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <memory>
#include <ostream>
#include <span>
#include <vector>

#include "tests/contract/backend.hpp"

namespace xferplan::test {

inline constexpr std::size_t kKiB = 1024;
inline constexpr std::size_t kMiB = 1024 * kKiB;

using Bytes = std::vector<std::byte>;

/// Different on every call, so that neither stale nor misplaced bytes can pass for the right ones.
[[nodiscard]] Bytes fresh_bytes(std::size_t count);

/// Names the first byte that differs.
[[nodiscard]] testing::AssertionResult same_bytes(std::span<const std::byte> actual,
                                                  std::span<const std::byte> expected);

std::ostream& operator<<(std::ostream& out, Kind kind);

/// Memory of one kind between poisoned margins. Unpinned memory also lies between inaccessible pages: it
/// touches the first at offset 0, and the second if offset + bytes is a whole number of pages.
class Buffer {
 public:
  /// Holds fresh bytes, or zeros if untouched. `read_only` applies to a mapped file.
  Buffer(Backend& backend, Kind kind, std::size_t bytes, std::size_t offset = 0, bool read_only = false);

  [[nodiscard]] std::byte* data() const { return extent_.get() + lead_; }
  [[nodiscard]] std::size_t size() const { return bytes_; }
  /// What it held at first.
  [[nodiscard]] std::span<const std::byte> initial() const {
    return std::span(image_).subspan(lead_, bytes_);
  }

  /// Whether it holds these bytes now, with its margins as they were.
  [[nodiscard]] testing::AssertionResult holds(std::span<const std::byte> expected) const;

 private:
  Backend* backend_;
  Kind kind_;
  std::size_t bytes_;
  std::size_t lead_;
  Bytes image_;  ///< The whole extent, as it was at first.
  std::shared_ptr<std::byte> extent_;
};

}  // namespace xferplan::test
