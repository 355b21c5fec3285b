#include <random>

#include "tests/contract/contract.hpp"

namespace xferplan::test {
namespace {

TEST_P(Contract, ABatchThatWouldFaultCudasOwnCallIsCopiedDirectlyAllTheSame) {
  // Past the limit on pieces, and past that on bytes alone. Only the fake is known to object to the second.
  for (const auto& [pieces, pitch] : {std::pair{3626UL, 16 * kKiB}, std::pair{256UL, 64 * kKiB}}) {
    const Buffer host(backend(), Kind::pageable, pieces * pitch);
    const Buffer device(backend(), Kind::device, pieces * pitch);
    Bytes expected(device.initial().begin(), device.initial().end());
    std::minstd_rand random(1);  // The same sizes on every run.
    std::vector<Copy> copies;
    for (std::size_t offset = 0; offset < host.size(); offset += pitch) {
      const std::size_t bytes = 1 + (random() % (pitch - 1) >> random() % 14);
      copies.push_back({device.data() + offset, host.data() + offset, bytes});
      std::copy_n(&host.initial()[offset], bytes, &expected[offset]);
    }
    EXPECT_EQ(plan_and_copy_batch(copies, {}, forcing(Plan{.route = Route::direct})).route, Route::direct);
    EXPECT_TRUE(device.holds(expected));
  }
}

TEST_P(Contract, MorePinnedPiecesThanCudasBatchCallSurvivesAreCopied) {
  constexpr std::size_t kPieces = 70'000;
  constexpr std::size_t kPitch = 64;
  const auto stream = backend().create_stream(false);
  const Buffer host(backend(), Kind::pinned, kPieces * kPitch);
  for (const Plan& plan : {Plan{.route = Route::direct}, staged(4 * kMiB)}) {
    const Buffer device(backend(), Kind::device, host.size());
    Bytes expected(device.initial().begin(), device.initial().end());
    std::vector<Copy> copies;
    for (std::size_t offset = 0; offset < host.size(); offset += kPitch) {
      copies.push_back({device.data() + offset, host.data() + offset, 1 + copies.size() % 32});
      std::copy_n(&host.initial()[offset], copies.back().bytes, &expected[offset]);
    }
    EXPECT_EQ(plan_and_copy_batch(copies, stream.get(), forcing(plan)).route, plan.route);
    EXPECT_TRUE(device.holds(expected));
  }
}

}  // namespace
}  // namespace xferplan::test
