#include "engine/host/copy_loops.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#endif

namespace xferplan::detail {

void copy_cached(std::byte* dst, const std::byte* src, std::size_t bytes) { std::memcpy(dst, src, bytes); }

#ifdef __x86_64__
namespace {

constexpr std::size_t kLineBytes = 64;

/// The hardware prefetcher stops at the end of a page, so ask for the next one.
inline void prefetch_next_page(const std::byte* src, std::size_t offset, std::size_t bytes) {
  constexpr std::size_t kAhead = 4096;
  if (offset + kAhead < bytes) {
    __builtin_prefetch(src + offset + kAhead, 0, 2);
  }
}

__attribute__((target("avx512f"))) void stream_lines_avx512(std::byte* dst, const std::byte* src,
                                                            std::size_t bytes) {
  for (std::size_t offset = 0; offset < bytes; offset += kLineBytes) {
    prefetch_next_page(src, offset, bytes);
    _mm512_stream_si512(reinterpret_cast<__m512i*>(dst + offset), _mm512_loadu_si512(src + offset));
  }
}

__attribute__((target("avx2"))) void stream_lines_avx2(std::byte* dst, const std::byte* src,
                                                       std::size_t bytes) {
  for (std::size_t offset = 0; offset < bytes; offset += kLineBytes) {
    prefetch_next_page(src, offset, bytes);
    const auto* from = reinterpret_cast<const __m256i*>(src + offset);
    auto* to = reinterpret_cast<__m256i*>(dst + offset);
    _mm256_stream_si256(to, _mm256_loadu_si256(from));
    _mm256_stream_si256(to + 1, _mm256_loadu_si256(from + 1));
  }
}

/// Streams the destination's whole lines, and copies its ragged ends plainly.
template <CopyLoop StreamLines>
void copy_streaming(std::byte* dst, const std::byte* src, std::size_t bytes) {
  const std::size_t head = std::min(bytes, -reinterpret_cast<std::uintptr_t>(dst) % kLineBytes);
  const std::size_t body = (bytes - head) / kLineBytes * kLineBytes;
  std::memcpy(dst, src, head);
  StreamLines(dst + head, src + head, body);
  std::memcpy(dst + head + body, src + head + body, bytes - head - body);
}

}  // namespace

void fence_streaming_stores() { _mm_sfence(); }

bool can_demote() {
  static const bool supported = [] {
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_CLDEMOTE) != 0;
  }();
  return supported;
}

__attribute__((target("cldemote"))) void demote(const std::byte* memory, std::size_t bytes) {
  if (can_demote()) {
    for (std::size_t offset = 0; offset < bytes; offset += kLineBytes) {
      _cldemote(const_cast<std::byte*>(memory + offset));
    }
  }
}

void relax_cpu() { _mm_pause(); }

#else

void fence_streaming_stores() {}
bool can_demote() { return false; }
void demote(const std::byte* /*memory*/, std::size_t /*bytes*/) {}
void relax_cpu() {}

#endif

std::span<const NamedLoop> streaming_loops() {
  // Leaked, because workers may outlive static destructors.
  static const auto* const loops = [] {
    auto* found = new std::vector<NamedLoop>;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f")) {
      found->push_back({"avx512", copy_streaming<stream_lines_avx512>});
    }
    if (__builtin_cpu_supports("avx2")) {
      found->push_back({"avx2", copy_streaming<stream_lines_avx2>});
    }
#endif
    found->push_back({"portable", copy_cached});
    return found;
  }();
  return *loops;
}

}  // namespace xferplan::detail
