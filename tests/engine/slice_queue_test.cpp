#include "engine/staging/slice_queue.hpp"

#include <gmock/gmock.h>

#include <stdexcept>
#include <tuple>

#include "engine/staging/chunk_scheduler.hpp"
#include "tests/contract/trial.hpp"
#include "tests/engine/host_faults.hpp"
#include "tests/engine/probe_side.hpp"

namespace xferplan::test {
namespace {

using detail::Block;
using detail::ChunkScheduler;
using detail::Flag;
using detail::Ticket;
using testing::ElementsAre;

/// 25 bytes, in chunks of 10 and slices of 4, through two slots.
class Slices : public testing::Test {
 protected:
  /// Offset, size, and place in the ring.
  using Slice = std::tuple<std::size_t, std::size_t, std::ptrdiff_t>;

  Slices() { queue_.begin(work_); }

  std::vector<Slice> move_all() {
    while (queue_.move_slice()) {
    }
    return std::exchange(moved_, {});
  }

  std::array<std::byte, 20> ring_{};
  std::array<Block, 2> slots_{Block{ring_.data()}, Block{&ring_[10]}};
  std::vector<Slice> moved_;
  ProbeSide side_{[this](std::size_t offset, std::size_t bytes, const std::byte* packed) {
    moved_.emplace_back(offset, bytes, packed - ring_.data());
  }};
  detail::HostWork work_{.side = &side_, .slots = slots_, .bytes = 25, .chunk_bytes = 10, .slice_bytes = 4};
  detail::SliceQueue queue_;
};

TEST_F(Slices, OnlyOpenChunksAreHandedOutAndEachByteOnce) {
  for (int use = 0; use < 2; ++use) {
    queue_.begin(work_);
    EXPECT_FALSE(queue_.has_slice());
    queue_.open(0);
    EXPECT_FALSE(queue_.is_done(0));
    EXPECT_THAT(move_all(), ElementsAre(Slice{0, 4, 0}, Slice{4, 4, 4}, Slice{8, 2, 8}));
    EXPECT_TRUE(queue_.is_done(0));
    queue_.open(1);
    queue_.open(2);
    EXPECT_THAT(move_all(), ElementsAre(Slice{10, 4, 10}, Slice{14, 4, 14}, Slice{18, 2, 18}, Slice{20, 4, 0},
                                        Slice{24, 1, 4}));
  }
}

// No test of the bytes can show a missing fence: today's CPUs also drain streaming stores at the atomic
// operation that follows it.
TEST_F(Slices, AThreadFencesItsStoresAfterEachSlice) {
  std::size_t fences_before = 0;
  const ProbeSide side([&](auto...) { fences_before = store_fences(); });
  work_.side = &side;
  queue_.begin(work_);
  queue_.open(0);
  while (!queue_.is_done(0)) {
    ASSERT_TRUE(queue_.move_slice());
    EXPECT_EQ(store_fences(), fences_before + 1);
  }
}

TEST_F(Slices, AfterAFailureTheRestCountAsDoneAndTheFirstErrorIsKept) {
  int calls = 0;
  const ProbeSide failing([&](auto...) {
    ++calls;
    throw std::range_error("first");
  });
  work_.side = &failing;
  queue_.begin(work_);
  queue_.open(0);
  move_all();
  queue_.fail(std::make_exception_ptr(std::logic_error("second")));
  EXPECT_EQ(calls, 1);
  EXPECT_TRUE(queue_.is_done(0));
  EXPECT_THROW(std::rethrow_exception(queue_.failure()), std::range_error);
  queue_.begin(work_);
  EXPECT_FALSE(queue_.has_failed());
}

TEST_F(Slices, ThreadsThatKeepPollingSurviveTheQueuesReuse) {
  std::array<int, 25> times_moved{};
  const ProbeSide counting([&](std::size_t offset, std::size_t bytes, std::byte* /*packed*/) {
    for (int& count : std::span(times_moved).subspan(offset, bytes)) {
      ++count;
    }
  });
  work_.side = &counting;
  constexpr int kRounds = 200;
  std::atomic<bool> finished = false;
  on_threads(4, [&](unsigned thread) {
    for (int round = 0; thread == 0 && round < kRounds; ++round) {
      queue_.begin(work_);
      for (std::size_t chunk = 0; chunk < work_.chunks(); ++chunk) {
        queue_.open(chunk);
        while (!queue_.is_done(chunk)) {
          queue_.move_slice();
        }
      }
    }
    if (thread == 0) {
      finished = true;
    }
    while (!finished) {
      queue_.move_slice();
    }
  });
  EXPECT_THAT(times_moved, testing::Each(kRounds));
}

/// The same work on two streams, with tickets that wrap on the way.
class Scheduling : public Slices {
 protected:
  static constexpr Ticket kLast = ~Ticket{0} - 2;

  ChunkScheduler scheduler(Direction direction) { return {work_, direction, flags_, kLast + 1}; }
  void link_moves(const ChunkScheduler& scheduler, std::size_t chunk) {
    flags_.at(chunk % 2).set(scheduler.moved_signal(chunk).value);
  }
  /// How many slices the host was given.
  std::size_t host_works(ChunkScheduler& scheduler) {
    scheduler.advance(queue_);
    const std::size_t slices = move_all().size();
    scheduler.advance(queue_);
    return slices;
  }

  std::array<Ticket, 2> words_{kLast, kLast};
  std::array<Flag, 2> flags_{Flag({reinterpret_cast<std::byte*>(words_.data())}),
                             Flag({reinterpret_cast<std::byte*>(&words_[1])})};
};

TEST_F(Scheduling, UpASlotIsRefilledOnlyAfterTheLinkHasReadIt) {
  ChunkScheduler up = scheduler(Direction::up);
  EXPECT_TRUE(up.advance(queue_));
  EXPECT_EQ(up.releasable(), 0U);
  EXPECT_FALSE(up.host_is_quiet(queue_));
  EXPECT_EQ(host_works(up), 6U);
  EXPECT_EQ(up.releasable(), 2U);
  up.release(2);
  link_moves(up, 1);
  EXPECT_EQ(host_works(up), 0U) << "the other stream's chunk does not free the first slot";
  link_moves(up, 0);
  EXPECT_EQ(host_works(up), 2U);
  up.release(3);
  EXPECT_FALSE(up.advance(queue_));
  EXPECT_FALSE(up.is_finished());
  link_moves(up, 2);
  up.advance(queue_);
  EXPECT_TRUE(up.is_finished());
}

TEST_F(Scheduling, DownASlotIsRefilledOnlyAfterTheHostHasReadIt) {
  ChunkScheduler down = scheduler(Direction::down);
  EXPECT_EQ(down.releasable(), 2U);
  down.release(2);
  EXPECT_EQ(host_works(down), 0U);
  link_moves(down, 0);
  down.advance(queue_);
  EXPECT_EQ(down.releasable(), 2U);
  EXPECT_EQ(host_works(down), 3U);
  EXPECT_EQ(down.releasable(), 3U);
  down.release(3);
  link_moves(down, 1);
  link_moves(down, 2);
  down.advance(queue_);
  EXPECT_FALSE(down.is_finished());
  EXPECT_EQ(host_works(down), 5U);
  EXPECT_TRUE(down.is_finished());
}

}  // namespace
}  // namespace xferplan::test
