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
/// The hardware prefetcher stops at the end of a page.
constexpr std::size_t kPrefetchBytes = 4096;

/// How far prefetches run ahead of the stores, and how far demotion trails them.
constexpr std::size_t kLagBytes = 1024;

enum class Demoted : std::uint8_t { nothing, source, destination };

/// Demoted lines are limited by the core and streamed ones by the memory, so a mix is faster than either.
template <Demoted Side>
__attribute__((always_inline)) inline bool is_streamed(const std::byte* dst) {
  return Side != Demoted::destination || reinterpret_cast<std::uintptr_t>(dst) / 4096 % 3 == 0;
}

/// Prefetches ahead of the line at `offset`, and demotes behind it, which hides cldemote's latency behind the
/// loads. CPUs without these hints run them as no-ops.
template <Demoted Side>
__attribute__((always_inline)) inline void hint(const std::byte* dst, const std::byte* src,
                                                std::size_t offset, std::size_t bytes) {
  if (offset + kPrefetchBytes < bytes) {
    __builtin_prefetch(src + offset + kPrefetchBytes, 0, 2);
  }
  if (offset + kLagBytes < bytes && !is_streamed<Side>(dst + offset + kLagBytes)) {
    asm volatile("prefetchw %0" : : "m"(dst[offset + kLagBytes]));
  }
  if (offset >= kLagBytes && (Side == Demoted::source || !is_streamed<Side>(dst + offset - kLagBytes))) {
    asm volatile("cldemote %0" : : "m"((Side == Demoted::source ? src : dst)[offset - kLagBytes]));
  }
}

template <Demoted Side>
__attribute__((target("avx512f"))) void copy_lines_avx512(std::byte* dst, const std::byte* src,
                                                          std::size_t bytes) {
  for (std::size_t offset = 0; offset < bytes; offset += kLineBytes) {
    hint<Side>(dst, src, offset, bytes);
    auto* to = reinterpret_cast<__m512i*>(dst + offset);
    const __m512i line = _mm512_loadu_si512(src + offset);
    is_streamed<Side>(dst + offset) ? _mm512_stream_si512(to, line) : _mm512_store_si512(to, line);
  }
}

template <Demoted Side>
__attribute__((target("avx2"))) void copy_lines_avx2(std::byte* dst, const std::byte* src,
                                                     std::size_t bytes) {
  for (std::size_t offset = 0; offset < bytes; offset += kLineBytes) {
    hint<Side>(dst, src, offset, bytes);
    for (std::size_t half = offset; half < offset + kLineBytes; half += sizeof(__m256i)) {
      auto* to = reinterpret_cast<__m256i*>(dst + half);
      const __m256i part = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(src + half));
      is_streamed<Side>(dst + offset) ? _mm256_stream_si256(to, part) : _mm256_store_si256(to, part);
    }
  }
}

/// Copies the destination's whole cache lines with CopyLines, and the unaligned ends with memcpy.
template <CopyLoop CopyLines, Demoted Side>
void copy_by_lines(std::byte* dst, const std::byte* src, std::size_t bytes) {
  const std::size_t head = std::min(bytes, -reinterpret_cast<std::uintptr_t>(dst) % kLineBytes);
  const std::size_t body = (bytes - head) / kLineBytes * kLineBytes;
  std::memcpy(dst, src, head);
  CopyLines(dst + head, src + head, body);
  std::memcpy(dst + head + body, src + head + body, bytes - head - body);
  if constexpr (Side != Demoted::nothing) {
    const std::size_t left = std::min(bytes, kLagBytes + kLineBytes);
    demote((Side == Demoted::source ? src : dst) + bytes - left, left);
  }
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
      found->push_back({"avx512", copy_by_lines<copy_lines_avx512<Demoted::nothing>, Demoted::nothing>,
                        copy_by_lines<copy_lines_avx512<Demoted::source>, Demoted::source>,
                        copy_by_lines<copy_lines_avx512<Demoted::destination>, Demoted::destination>});
    }
    if (__builtin_cpu_supports("avx2")) {
      found->push_back({"avx2", copy_by_lines<copy_lines_avx2<Demoted::nothing>, Demoted::nothing>,
                        copy_by_lines<copy_lines_avx2<Demoted::source>, Demoted::source>,
                        copy_by_lines<copy_lines_avx2<Demoted::destination>, Demoted::destination>});
    }
#endif
    found->push_back({"portable", copy_cached, copy_cached, copy_cached});
    return found;
  }();
  return *loops;
}

}  // namespace xferplan::detail
