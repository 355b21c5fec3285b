// The fake driver's calls that queue work.

#include <gtest/gtest.h>

#include <cstring>

#include "tests/support/fake_driver.hpp"

namespace xferplan::test {

using detail::Space;
using detail::StreamHandle;

void FakeDriver::refuse_without_peer_call(const void* dst, const void* src) {
  const detail::Allocation to = memory_.locate(dst);
  const detail::Allocation from = memory_.locate(src);
  if (to.space == Space::device && from.space == Space::device && to.device != from.device &&
      (to.context == nullptr || from.context == nullptr)) {
    ADD_FAILURE() << "only the Peer calls copy such memory between GPUs without peer access";
    throw refusal(Status::invalid_value, "the other GPU's memory is out of reach");
  }
}

bool FakeDriver::start_copies(std::vector<Copy> copies, const FakeStreams::Stream& stream, bool are_rows) {
  const NoFaults no_faults;
  const auto on_host = [](Space space) { return space == Space::unregistered || space == Space::pinned; };
  const bool captured = streams_.is_capturing(stream);
  auto held = std::make_shared<std::deque<std::vector<std::byte>>>();
  std::vector<std::pair<Space, Space>> spaces;
  bool blocks = false;
  bool uses_host = false;
  for (Copy& copy : copies) {
    spaces.push_back(are_rows && !spaces.empty() ? spaces.front()
                                                 : std::pair(memory_.check(copy.dst, copy.bytes, true),
                                                             memory_.check(copy.src, copy.bytes, false)));
    const auto [to, from] = spaces.back();
    if (from == Space::unregistered && !on_host(to) && !captured) {
      // CUDA may read a pageable source at once, ahead of the stream's earlier work, and deliver it later.
      const auto* first = static_cast<const std::byte*>(copy.src);
      copy.src = held->emplace_back(first, first + copy.bytes).data();
    } else {
      blocks = blocks || (!captured && (to == Space::unregistered || (on_host(to) && on_host(from))));
      uses_host = uses_host || on_host(to) || on_host(from);
    }
  }
  streams_.queue(stream, {[this, held, copies = std::move(copies), spaces = std::move(spaces)] {
                   ticks_ += transfer_ticks_;
                   const auto bytes_at = [this](Space space, const void* memory, std::size_t size) {
                     return space == Space::unregistered ? const_cast<void*>(memory)
                                                         : memory_.reach(memory, size);
                   };
                   for (std::size_t index = 0; index < copies.size(); ++index) {
                     const auto& [dst, src, bytes] = copies[index];
                     void* target = bytes_at(spaces[index].first, dst, bytes);
                     if (const void* source = bytes_at(spaces[index].second, src, bytes);
                         target != nullptr && source != nullptr) {
                       std::memmove(target, source, bytes);
                     }
                   }
                 }});
  if (blocks) {
    streams_.synchronize(stream);
  }
  return uses_host;
}

void FakeDriver::copy_now(const std::vector<Copy>& copies, StreamHandle default_stream) {
  EXPECT_TRUE(detail::is_default_stream(default_stream));
  const FakeStreams::Stream stream = uncaptured(default_stream);
  if (memory_.locate(copies.front().src).space == Space::unregistered) {
    streams_.wait_for(streams_.mark(stream));
  }
  if (start_copies(copies, stream)) {
    streams_.synchronize(stream);
  }
  throw_if_crashed();
}

void FakeDriver::copy(void* dst, const void* src, std::size_t bytes, StreamHandle default_stream) {
  admit(Call::copy);
  refuse_without_peer_call(dst, src);
  copy_now({{dst, src, bytes}}, default_stream);
}

void FakeDriver::queue_copy(void* dst, const void* src, std::size_t bytes, StreamHandle stream) {
  admit(Call::queue_copy);
  refuse_without_peer_call(dst, src);
  start_copies({{dst, src, bytes}}, stream_of(stream));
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
