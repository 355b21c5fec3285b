#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>

#include "engine/host/files/progress_reporter.hpp"

namespace xferplan::detail {

// System calls that may wait forever for a peer. If the copy can be cancelled, they wait in short polls and
// report progress in between. A signal alone would not do: it may come just before the call blocks, or go to
// another thread. They fail with errno as usual, or with ECANCELED.

/// open(), which for a FIFO waits for the other end.
[[nodiscard]] int open_cancellably(const std::filesystem::path& path, int flags, ProgressReporter& reporter);

/// Waits until the descriptor is ready or has failed. False if the copy was cancelled first.
[[nodiscard]] bool await_ready(int descriptor, bool reads, ProgressReporter& reporter);

/// read() or write(). It never sets O_NONBLOCK, which other processes that hold the descriptor would see.
class CancellableIo {
 public:
  CancellableIo(int descriptor, mode_t mode, int flags, bool reads, ProgressReporter& reporter);

  [[nodiscard]] ssize_t move_some(std::size_t bytes, std::byte* memory) const;

 private:
  /// How a call is kept from blocking.
  enum class Kind : std::uint8_t { plain, pipe, terminal, socket };

  [[nodiscard]] Kind kind_for(mode_t mode, int flags) const;
  [[nodiscard]] std::size_t writable_bytes() const;
  [[nodiscard]] ssize_t move_on_socket(std::size_t bytes, std::byte* memory) const;

  int descriptor_;
  bool reads_;
  ProgressReporter& reporter_;
  Kind kind_;
};

}  // namespace xferplan::detail
