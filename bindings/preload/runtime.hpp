#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>

namespace xferplan::preload {

enum class Form : unsigned { block, block_async, rectangle, rectangle_async };

/// The functions that one caller would have been bound to, had nothing been preloaded.
struct Runtime {
  /// Indexed by whether stream 0 is the per-thread stream, then by form.
  std::array<std::array<void*, 4>, 2> copies;
  decltype(&cudaStreamIsCapturing) is_capturing;
};

/// For the code at `caller`, which asked for a symbol of that version. Null if no such runtime is loaded.
[[nodiscard]] const Runtime* runtime_for(const void* caller, const char* version);

/// One call that the program made. A contiguous copy is a rectangle of one row.
struct Call {
  [[nodiscard]] bool is_async() const { return form == Form::block_async || form == Form::rectangle_async; }
  [[nodiscard]] bool is_rectangle() const { return form == Form::rectangle || form == Form::rectangle_async; }
  [[nodiscard]] std::size_t bytes() const { return width * rows; }
  [[nodiscard]] cudaStream_t named_stream() const {
    if (stream != nullptr) {
      return stream;
    }
    return per_thread ? cudaStreamPerThread : cudaStreamLegacy;
  }

  /// Makes the unchanged call in the program's own runtime.
  [[nodiscard]] cudaError_t forward() const;

  const Runtime* runtime;
  Form form;
  bool per_thread;
  void* dst;
  std::size_t dst_pitch;
  const void* src;
  std::size_t src_pitch;
  std::size_t width;
  std::size_t rows;
  cudaMemcpyKind kind;
  cudaStream_t stream;
};

}  // namespace xferplan::preload
