#include <random>

#include "tests/contract/contract.hpp"

namespace xferplan::test {
namespace {

TEST_P(Contract, ABatchThatWouldFaultCudasOwnCallIsCopiedDirectlyAllTheSame) {
  constexpr std::size_t kPieces = 3626;
  constexpr std::size_t kPitch = 16 * kKiB;
  const Buffer host(backend(), Kind::pageable, kPieces * kPitch);
  const Buffer device(backend(), Kind::device, kPieces * kPitch);
  Bytes expected(device.initial().begin(), device.initial().end());
  std::minstd_rand random(1);  // The same sizes on every run.
  std::vector<Copy> copies;
  for (std::size_t offset = 0; offset < host.size(); offset += kPitch) {
    const std::size_t bytes = 1 + (random() % (kPitch - 1) >> random() % 14);
    copies.push_back({device.data() + offset, host.data() + offset, bytes});
    std::copy_n(&host.initial()[offset], bytes, &expected[offset]);
  }
  EXPECT_EQ(plan_and_copy_batch(copies, {}, forcing(Plan{.route = Route::direct})).route, Route::direct);
  EXPECT_TRUE(device.holds(expected));
}

}  // namespace
}  // namespace xferplan::test
