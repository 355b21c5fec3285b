// A library that is linked to a runtime, as a framework is.

#include "tests/run/per_thread.hpp"

extern "C" cudaError_t call(bool rectangle, bool async, bool per_thread, void* dst, size_t dst_pitch,
                            const void* src, size_t src_pitch, size_t width, size_t rows, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  // Keeps these from being tail calls.
  volatile cudaError_t status = cudaSuccess;
  if (rectangle && async) {
    status = (per_thread ? cudaMemcpy2DAsync_ptsz : cudaMemcpy2DAsync)(dst, dst_pitch, src, src_pitch, width,
                                                                       rows, kind, stream);
  } else if (rectangle) {
    status =
        (per_thread ? cudaMemcpy2D_ptds : cudaMemcpy2D)(dst, dst_pitch, src, src_pitch, width, rows, kind);
  } else if (async) {
    status = (per_thread ? cudaMemcpyAsync_ptsz : cudaMemcpyAsync)(dst, src, width, kind, stream);
  } else {
    status = (per_thread ? cudaMemcpy_ptds : cudaMemcpy)(dst, src, width, kind);
  }
  return status;
}

/// A call through this comes from code that knows no runtime, as after a tail call.
extern "C" decltype(&cudaMemcpy) address_of_memcpy() { return cudaMemcpy; }
