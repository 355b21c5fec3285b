// The fake driver's calls that queue work.

#include <gtest/gtest.h>

#include <cstring>

#include "tests/support/fake_driver.hpp"

namespace xferplan::test {

using detail::Space;
using detail::StreamHandle;

bool FakeDriver::start_copy(void* dst, const void* src, std::size_t bytes,
                            const FakeStreams::Stream& stream) {
  const Space to = memory_.check(dst, bytes, true);
  const Space from = memory_.check(src, bytes, false);
  const auto bytes_at = [this](Space space, const void* memory, std::size_t size) {
    return space == Space::unregistered ? const_cast<void*>(memory) : memory_.reach(memory, size);
  };
  const auto move = [=](const void* source) {
    if (void* target = bytes_at(to, dst, bytes); target != nullptr && source != nullptr) {
      std::memmove(target, source, bytes);
    }
  };
  const auto on_host = [](Space space) { return space == Space::unregistered || space == Space::pinned; };
  const bool captured = streams_.is_capturing(stream);

  if (from == Space::unregistered && !on_host(to) && !captured) {
    // CUDA may read a pageable source at once, ahead of the stream's earlier work, and deliver it later.
    const auto* first = static_cast<const std::byte*>(src);
    auto held = std::make_shared<std::vector<std::byte>>(first, first + bytes);
    streams_.queue(stream, {[move, held] { move(held->data()); }});
    return false;
  }
  streams_.queue(stream, {[=] { move(bytes_at(from, src, bytes)); }});
  if (!captured && (to == Space::unregistered || (on_host(to) && on_host(from)))) {
    streams_.synchronize(stream);
  }
  return on_host(to) || on_host(from);
}

void FakeDriver::copy(void* dst, const void* src, std::size_t bytes, StreamHandle default_stream) {
  admit(Call::copy);
  EXPECT_TRUE(detail::is_default_stream(default_stream));
  const FakeStreams::Stream stream = uncaptured(default_stream);
  if (memory_.locate(src).space == Space::unregistered) {
 static_cast<void>(streams_.mark(stream));
 streams_.synchronize(stream); }
 if (start_copy(dst, src, bytes, stream)) {
    streams_.synchronize(stream);
  }
  throw_if_crashed();
}

void FakeDriver::queue_copy(void* dst, const void* src, std::size_t bytes, StreamHandle stream) {
  admit(Call::queue_copy);
  start_copy(dst, src, bytes, stream_of(stream));
  throw_if_crashed();
}

void FakeDriver::queue_flags(std::optional<detail::FlagValue> signal, std::optional<detail::FlagValue> gate,
                             StreamHandle stream) {
  admit(Call::queue_flags);
  const auto word = [this](const detail::FlagValue& flag) {
    static std::uint32_t lost = 0;
    auto* found = reinterpret_cast<std::uint32_t*>(memory_.reach(flag.address, sizeof lost));
    return std::atomic_ref(found != nullptr ? *found : lost);
  };
  if (signal) {
    streams_.queue(stream_of(stream),
                   {[word, flag = *signal] { word(flag).store(flag.value, std::memory_order_release); }});
  }
  if (gate) {
    const auto is_open = [word, flag = *gate] {
      return static_cast<std::int32_t>(word(flag).load(std::memory_order_acquire) - flag.value) >= 0;
    };
    streams_.queue(stream_of(stream), {[] {}, is_open});
  }
  throw_if_crashed();
}

}  // namespace xferplan::test
