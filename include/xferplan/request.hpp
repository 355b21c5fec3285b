#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <xferplan/export.hpp>
#include <xferplan/shape.hpp>

namespace xferplan {

enum class Direction : std::uint8_t {
  up,      ///< Host to device.
  down,    ///< Device to host.
  device,  ///< Device to device, on one GPU or two.
  host,    ///< Host to host.
};

/// The kind of memory on the host's side of a copy.
enum class Memory : std::uint8_t {
  pageable,     ///< Ordinary memory whose pages are present.
  pinned,       ///< From cudaMallocHost, cudaHostRegister or pin().
  untouched,    ///< Never written, so every page faults.
  file_mapped,  ///< A mapping of a file whose pages have yet to be faulted in.
  managed,      ///< From cudaMallocManaged, on either side.
};

/// What is to be moved, without the pointers.
struct Request {
  std::size_t bytes = 0;
  Direction direction = Direction::up;
  Memory memory = Memory::pageable;
  /// How many times this host buffer will be copied. It decides Plan::pin_pays.
  std::uint64_t reuse = 1;
  /// Lets the planner choose Route::registered.
  bool allow_register = false;
  /// The copy follows a pause, so the workers must be woken first.
  bool after_idle = false;
  /// Rules out the routes that launch a kernel, which waits while the GPU is full.
  bool copy_engines_only = false;
  Shape shape = {};
};

[[nodiscard]] XFERPLAN_API std::string_view to_string(Direction direction) noexcept;
[[nodiscard]] XFERPLAN_API std::string_view to_string(Memory memory) noexcept;

}  // namespace xferplan
