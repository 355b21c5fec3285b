// A CUDA runtime that copies nothing, and prints each call after its own file's name.

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

namespace {

cudaError_t print(const char* name, void* dst, size_t dst_pitch, const void* src, size_t src_pitch,
                  size_t width, size_t rows, cudaMemcpyKind kind, cudaStream_t stream) {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&print), &self);
  dprintf(STDOUT_FILENO, "%s %s %zu %zu %zu %zu %zu %zu %d %zu\n", std::strrchr(self.dli_fname, '/') + 1,
          name, reinterpret_cast<size_t>(dst), dst_pitch, reinterpret_cast<size_t>(src), src_pitch, width,
          rows, kind, reinterpret_cast<size_t>(stream));
  return dst != nullptr ? cudaSuccess : cudaErrorInvalidValue;
}

}  // namespace

// NOLINTBEGIN(readability-*): CUDA's names.
#define DEFINE_COPIES(blocking, async)                                                          \
  extern "C" cudaError_t cudaMemcpy##blocking(void* dst, const void* src, size_t bytes,         \
                                              cudaMemcpyKind kind) {                            \
    return print(__func__, dst, 0, src, 0, bytes, 1, kind, nullptr);                            \
  }                                                                                             \
  extern "C" cudaError_t cudaMemcpyAsync##async(void* dst, const void* src, size_t bytes,       \
                                                cudaMemcpyKind kind, cudaStream_t stream) {     \
    return print(__func__, dst, 0, src, 0, bytes, 1, kind, stream);                             \
  }                                                                                             \
  extern "C" cudaError_t cudaMemcpy2D##blocking(void* dst, size_t dst_pitch, const void* src,   \
                                                size_t src_pitch, size_t width, size_t rows,    \
                                                cudaMemcpyKind kind) {                          \
    return print(__func__, dst, dst_pitch, src, src_pitch, width, rows, kind, nullptr);         \
  }                                                                                             \
  extern "C" cudaError_t cudaMemcpy2DAsync##async(void* dst, size_t dst_pitch, const void* src, \
                                                  size_t src_pitch, size_t width, size_t rows,  \
                                                  cudaMemcpyKind kind, cudaStream_t stream) {   \
    return print(__func__, dst, dst_pitch, src, src_pitch, width, rows, kind, stream);          \
  }

DEFINE_COPIES(, )
DEFINE_COPIES(_ptds, _ptsz)

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus*) { return cudaSuccess; }
// NOLINTEND(readability-*)
