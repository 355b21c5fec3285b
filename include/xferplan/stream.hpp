#pragma once

#include <cstdint>

struct CUstream_st;

namespace xferplan {

namespace detail {

/// The values of cudaStreamLegacy and cudaStreamPerThread.
enum class DefaultStream : std::uintptr_t { legacy = 1, per_thread = 2 };

// Each translation unit chooses what stream 0 means, so the two answers need different names.
#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM) || defined(__CUDA_API_PER_THREAD_DEFAULT_STREAM)
inline namespace per_thread_unit {
inline constexpr DefaultStream kDefaultStream = DefaultStream::per_thread;
}
#else
inline namespace legacy_unit {
inline constexpr DefaultStream kDefaultStream = DefaultStream::legacy;
}
#endif

}  // namespace detail

/// A cudaStream_t, not owned. Stream 0 means what it means to CUDA in the calling source file.
class Stream {
 public:
  Stream(CUstream_st* stream = nullptr, detail::DefaultStream zero = detail::kDefaultStream) noexcept
      // NOLINTNEXTLINE(performance-no-int-to-ptr): CUDA's special handles are small integers.
      : handle_(stream != nullptr ? stream : reinterpret_cast<CUstream_st*>(zero)) {}

  /// Never 0: a default stream is cudaStreamLegacy or cudaStreamPerThread.
  [[nodiscard]] CUstream_st* handle() const noexcept { return handle_; }

 private:
  CUstream_st* handle_;
};

}  // namespace xferplan
