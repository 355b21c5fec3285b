// Copies between two GPUs without peer access. The fake fails the test if they take the wrong call.

#include <cstring>

#include "tests/contract/trial.hpp"
#include "tests/support/fake_backend.hpp"

namespace xferplan::test {
namespace {

TEST(Peers, PoolMemoryTakesThePeerCallsInEveryForm) {
  constexpr std::size_t kBytes = 64 * kKiB;
  FakeBackend fake;
  const auto from_pool = [&](int device) {
    return static_cast<std::byte*>(
        fake->memory().allocate({.space = detail::Space::device, .device = device, .bytes = kBytes}));
  };
  std::byte* const dst = from_pool(1);
  std::byte* const src = from_pool(0);
  const std::array pieces{Copy{dst, src, 8}, Copy{dst + 16, src + 16, 8}};
  const std::array<std::function<void()>, 6> forms{
      [&] { plan_and_copy(dst, src, 24); },
      [&] { plan_and_copy(dst, src, kBytes); },
      [&] { plan_and_copy_async(dst, src, kBytes).wait(); },
      [&] { plan_and_copy_2d(dst, 16, src, 16, 8, 100); },
      [&] { plan_and_copy_3d(dst, {16, 160}, src, {16, 160}, 8, 5, 3); },
      [&] { plan_and_copy_batch(pieces); }};
  for (const std::function<void()>& copy : forms) {
    const Bytes sent = fresh_bytes(kBytes);
    fake.copy(src, sent.data(), kBytes);
    copy();
    Bytes arrived(8);
    fake.copy(arrived.data(), dst + 16, arrived.size());
    EXPECT_TRUE(same_bytes(arrived, std::span(sent).subspan(16, 8)));
  }
}

}  // namespace
}  // namespace xferplan::test
