#pragma once

#include <cstddef>
#include <cstdio>
#include <memory>
#include <optional>
#include <xferplan/request.hpp>

#include "engine/device/driver_scopes.hpp"
#include "engine/host/pages.hpp"

namespace xferplan::detail {

/// Hands out ranges of a larger one in turn, so that each has left the caches before it comes round again.
class Rotation {
 public:
  explicit Rotation(std::size_t total_bytes) : total_bytes_(total_bytes) {}

  /// The offset of the next range, which starts a page. `bytes` is at most the total.
  [[nodiscard]] std::size_t next(std::size_t bytes) {
    const std::size_t offset = next_ + bytes <= total_bytes_ ? next_ : 0;
    next_ = round_up(offset + bytes, page_bytes());
    return offset;
  }

 private:
  std::size_t total_bytes_;
  std::size_t next_ = 0;
};

/// Host buffers of one kind that are not in cache, for measurements.
class ColdPool : Immovable {
 public:
  /// Outgrows the largest shared caches, of about 500 MiB.
  static constexpr std::size_t kColdBytes = kGiB;

  /// Not for managed memory. A pinned pool needs a current context. Throws Error.
  ColdPool(Driver& driver, Memory memory, std::size_t bytes);
  ~ColdPool();

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  /// At most bytes(). An untouched or file-mapped buffer is newly mapped, and lives until the next call.
  [[nodiscard]] std::byte* take(std::size_t bytes);

 private:
  Driver& driver_;
  Memory memory_;
  std::size_t bytes_;
  Rotation rotation_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  std::optional<Mapping> mapping_;
};

}  // namespace xferplan::detail
