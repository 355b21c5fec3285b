// The exported functions. Each carries a runtime's symbol version, and none is a default version. So only
// code that was linked to such a runtime finds them: dlsym(), weak references and other releases of CUDA do
// not.

#include "bindings/preload/intercept.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define XFERPLAN_HOOK(major, name, parameters, ...)                                             \
  extern "C" [[gnu::visibility("default")]] cudaError_t hook_##name##_##major parameters {      \
    return intercept({runtime_for(__builtin_return_address(0), kVersion##major), __VA_ARGS__}); \
  }                                                                                             \
  asm(".symver hook_" #name "_" #major ", " #name "@libcudart.so." #major);

#define XFERPLAN_HOOK_FORMS(major, per_thread, blocking, async)                                             \
  XFERPLAN_HOOK(major, cudaMemcpy##blocking,                                                                \
                (void* dst, const void* src, size_t bytes, cudaMemcpyKind kind), Form::block, per_thread,   \
                dst, bytes, src, bytes, bytes, 1, kind, nullptr)                                            \
  XFERPLAN_HOOK(major, cudaMemcpyAsync##async,                                                              \
                (void* dst, const void* src, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream),       \
                Form::block_async, per_thread, dst, bytes, src, bytes, bytes, 1, kind, stream)              \
  XFERPLAN_HOOK(major, cudaMemcpy2D##blocking,                                                              \
                (void* dst, size_t dst_pitch, const void* src, size_t src_pitch, size_t width, size_t rows, \
                 cudaMemcpyKind kind),                                                                      \
                Form::rectangle, per_thread, dst, dst_pitch, src, src_pitch, width, rows, kind, nullptr)    \
  XFERPLAN_HOOK(major, cudaMemcpy2DAsync##async,                                                            \
                (void* dst, size_t dst_pitch, const void* src, size_t src_pitch, size_t width, size_t rows, \
                 cudaMemcpyKind kind, cudaStream_t stream),                                                 \
                Form::rectangle_async, per_thread, dst, dst_pitch, src, src_pitch, width, rows, kind,       \
                stream)

#define XFERPLAN_HOOK_RUNTIME(major)                         \
  constexpr char kVersion##major[] = "libcudart.so." #major; \
  XFERPLAN_HOOK_FORMS(major, false, , )                      \
  XFERPLAN_HOOK_FORMS(major, true, _ptds, _ptsz)
// NOLINTEND(bugprone-macro-parentheses)

namespace xferplan::preload {

// Each is in exports.map too.
XFERPLAN_HOOK_RUNTIME(12)
XFERPLAN_HOOK_RUNTIME(13)

}  // namespace xferplan::preload
