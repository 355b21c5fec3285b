#include "engine/host/copy_loops.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "tests/contract/buffer.hpp"
#include "tests/support/fake_backend.hpp"

namespace xferplan::test {
namespace {

TEST(CopyLoops, ThePortableLoopIsAlwaysThereAndLast) {
  ASSERT_FALSE(detail::streaming_loops().empty());
  EXPECT_EQ(detail::streaming_loops().back().name, "portable");
}

std::vector<std::pair<std::string_view, detail::CopyLoop>> every_loop() {
  std::vector<std::pair<std::string_view, detail::CopyLoop>> loops;
  for (const detail::NamedLoop& it : detail::streaming_loops()) {
    for (const detail::CopyLoop loop : {it.copy, it.copy_demoting_source, it.copy_demoting_destination}) {
      loops.emplace_back(it.name, loop);
    }
  }
  return loops;
}

TEST(CopyLoops, CopyEverySmallSizeAtEveryAlignmentAndNothingBeside) {
  const Bytes source = fresh_bytes(512);
  const Bytes poison = fresh_bytes(512);
  for (const auto& [name, copy] : every_loop()) {
    for (std::size_t to = 64; to < 128; ++to) {
      for (std::size_t bytes = 0; bytes <= 260; ++bytes) {
        const std::byte* from = &source[(to + bytes) % 67];
        Bytes actual = poison;
        Bytes expected = poison;
        copy(&actual[to], from, bytes);
        detail::fence_streaming_stores();
        std::copy_n(from, bytes, &expected[to]);
        ASSERT_TRUE(same_bytes(actual, expected)) << name << ", " << bytes << " bytes to " << to;
      }
    }
  }
}

TEST(CopyLoops, NeverTouchThePagesBesideTheirRanges) {
  FakeBackend fake;
  for (const auto& [name, copy] : every_loop()) {
    for (const std::size_t bytes : {1U, 64U, 4095U, 4096U, 4161U, 70'001U}) {
      const std::array<std::size_t, 2> at_either_guard{0, -bytes % (64 * kKiB)};
      for (const std::size_t to : at_either_guard) {
        for (const std::size_t from : at_either_guard) {
          const Buffer dst(fake, Kind::pageable, bytes, to);
          const Buffer src(fake, Kind::pageable, bytes, from);
          copy(dst.data(), src.data(), bytes);

          detail::fence_streaming_stores();
          EXPECT_TRUE(dst.holds(src.initial())) << name;
        }
      }
    }
  }
}

}  // namespace
}  // namespace xferplan::test
