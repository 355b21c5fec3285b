// Asynchronous copies never hang, whatever else the application does, and within their budget never block.

#include <atomic>
#include <cstring>
#include <thread>

#include "tests/contract/async_contract.hpp"
#include "tests/contract/own_process.hpp"
#include "tests/gpu/kernels.hpp"
#include "tests/gpu/must.hpp"

namespace xferplan::test {
namespace {

/// Long enough for copies to be queued behind it.
void queue_slow_kernel(Stream stream) { must(queue_holding_kernel(nullptr, 0.01, stream.handle())); }

/// Runs `disturb` on the thread that has just queued copies, and then on another while more are queued.
void expect_copies_survive(Backend& backend, const Options& options, const std::function<void()>& disturb) {
  const std::array streams{backend.create_stream(false), backend.create_stream(true)};
  for (const bool from_another_thread : {false, true}) {
    const std::array relays{Relay(backend), Relay(backend)};
    std::atomic<bool> queued{false};
    on_threads(from_another_thread ? 2 : 1, [&](unsigned thread) {
      if (thread == 0) {
        for (const auto& stream : streams) {
          queue_slow_kernel(stream.get());
        }
        for (std::size_t index = 0; index < 4 * streams.size(); ++index) {
          EXPECT_NO_THROW(relays.at(index % 2).queue(options, streams.at(index % 2).get()));
        }
        queued = true;
      }
      while (!queued) {
        disturb();
        // Back to back, calls that hold CUDA's lock could keep the other thread out.
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      }
      disturb();
    });
    for (std::size_t index = 0; index < streams.size(); ++index) {
      backend.synchronize(streams.at(index).get());
      EXPECT_TRUE(relays.at(index).has_arrived());
    }
  }
}

TEST_P(Async, SurvivesCudaFree) {
  expect_copies_survive(backend(), forcing(staged()),
                        [&] { backend().allocate(Kind::device, kMiB).reset(); });
}

TEST_P(Async, SurvivesCudaFreeHost) {
  expect_copies_survive(backend(), forcing(staged()),
                        [&] { backend().allocate(Kind::pinned, kMiB).reset(); });
}

TEST_P(Async, SurvivesAKernelsFirstLaunch) {
  const Stream stream = new_stream();
  expect_copies_survive(backend(), forcing(staged()), [&] { must(queue_unloaded_kernel(stream.handle())); });
}

TEST_P(Async, SurvivesADeviceSynchronize) {
  expect_copies_survive(backend(), forcing(staged()), [] { must(cudaDeviceSynchronize()); });
}

TEST_P(Async, SurvivesBlockingCopiesAndItsOwnSetUp) {
  Context fresh(limited_to({.max_pinned_bytes = 16 * kMiB}));
  const Options options{.context = &fresh, .plan = staged()};
  const Stream stream = new_stream();
  expect_copies_survive(backend(), options, [&] { Trial(backend(), Direction::up).run(options, stream); });
}

TEST_P(Async, SurvivesTheDestructionOfItsStream) {
  const Options options = forcing(staged());
  const std::array relays{Relay(backend()), Relay(backend()), Relay(backend())};
  std::vector<Transfer> transfers;
  for (const Relay& relay : relays) {
    // The next stream may well get the same handle.
    const auto stream = backend().create_stream(false);
    queue_slow_kernel(stream.get());
    transfers.push_back(relay.queue(options, stream.get()));
  }
  for (std::size_t index = 0; index < relays.size(); ++index) {
    transfers[index].wait();
    EXPECT_TRUE(relays.at(index).has_arrived());
  }
}

TEST_P(Async, SurvivesThousandsOfQueuedCopies) {
  constexpr std::size_t kCopies = 2000;
  constexpr std::size_t kBytes = 1000;
  const Options options = forcing({});
  const Stream stream = new_stream();
  const Relay relay(backend(), kCopies * kBytes, {Kind::pageable, Kind::device, Kind::pageable});
  queue_slow_kernel(stream);
  relay.for_each_leg([&](std::byte* dst, const std::byte* src, std::size_t bytes) {
    for (std::size_t offset = 0; offset < bytes; offset += kBytes) {
      plan_and_copy_async(dst + offset, src + offset, kBytes, stream, options);
    }
  });
  backend().synchronize(stream);
  EXPECT_TRUE(relay.has_arrived());
}

TEST_P(Async, SurvivesMoreChunksThanTheQueueHolds) {
  const Options options = forcing(staged(4 * kKiB, 8));
  const Stream stream = new_stream();
  for (const Direction direction : kUpAndDown) {
    const Trial trial(backend(), direction, 2048 * (4 * kKiB));
    queue_slow_kernel(stream);
    const Plan plan = queue(trial, options, stream).wait();
    EXPECT_TRUE(plan.may_block) << to_string(plan);
    EXPECT_TRUE(has_arrived(trial));
  }
}

/// Runs the tests above in a new process, since CUDA reads its variables once.
void expect_all_survive_with(const std::string& variable) {
  expect_tests_pass("*Async.Survives*", variable + "=1");
}

// Not of Async, whose time-out would come before the new process can name the test that hangs.
TEST_P(Contract, AsyncCopiesRunOnOneHardwareQueue) { expect_all_survive_with("CUDA_DEVICE_MAX_CONNECTIONS"); }
TEST_P(Contract, AsyncCopiesRunWithBlockingLaunches) { expect_all_survive_with("CUDA_LAUNCH_BLOCKING"); }

TEST_P(Async, NoCallBlocksBeforeItsPlanSaysSo) {
  const Options options = forcing(staged(4 * kKiB, 8));
  for (const std::size_t chunks : {1U, 30U, 480U}) {
    for (const Direction direction : kUpAndDown) {
      const Stream stream = new_stream();
      const Trial trial(backend(), direction, chunks * 4 * kKiB);
      // The first call that sets may_block may really block, so use a hold that ends by itself.
      std::size_t calls = 0;
      must(queue_holding_kernel(nullptr, 0.3, stream.handle()));
      while (calls < 1000 && !queue(trial, options, stream).plan().may_block) {
        ++calls;
      }
      backend().synchronize(stream);
      ASSERT_LT(calls, 1000U) << "a call waited for the stream before any plan said that it might";

      const Stream held = new_stream();
      const auto release = backend().hold(held);
      for (std::size_t call = 0; call < calls; ++call) {
        queue(trial, options, held);
      }
      const bool returned = release();
      backend().synchronize(held);
      ASSERT_TRUE(returned) << kBlocked << ": " << calls << " copies " << to_string(direction) << " of "
                            << chunks << " chunks";
      EXPECT_TRUE(has_arrived(trial));
    }
  }
}

TEST_P(Async, FourHeldStreamsTake1GiBEachWithoutBlocking) {
  constexpr std::size_t kBytes = 1024 * kMiB;
  constexpr std::size_t kMarks = kBytes / kMiB;
  constexpr std::size_t kMarkBytes = 64;
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  must(cudaMemGetInfo(&free_bytes, &total_bytes));
  if (free_bytes < 5 * kBytes) {
    GTEST_SKIP() << "too little memory";
  }
  // Filling and comparing it all would take seconds, so each MiB starts with a mark.
  const Bytes marks = fresh_bytes(kMarks * kMarkBytes);
  const auto host = std::make_unique_for_overwrite<std::byte[]>(kBytes);  // NOLINT(*-avoid-c-arrays)
  const auto mark = [&](const Bytes& with) {
    for (std::size_t index = 0; index < kMarks; ++index) {
      std::memcpy(&host[index * kMiB], &with[index * kMarkBytes], kMarkBytes);
    }
  };
  const auto is_marked = [&](const std::byte* memory) {
    Bytes found(marks.size());
    must(cudaMemcpy2D(found.data(), kMarkBytes, memory, kMiB, kMarkBytes, kMarks, cudaMemcpyDefault));
    return same_bytes(found, marks);
  };
  Context whole(limited_to({}));
  whole.prepare();
  std::vector<std::pair<Stream, std::shared_ptr<std::byte>>> targets;
  while (targets.size() < 4) {
    targets.emplace_back(new_stream(), backend().allocate(Kind::device, kBytes));
  }

  for (const bool up : {true, false}) {
    mark(up ? marks : Bytes(marks.size()));
    std::vector<std::function<bool()>> releases;
    for (const auto& [stream, device] : targets) {
      releases.push_back(backend().hold(stream));
      // The downloads all write the same bytes.
      const Plan plan = plan_and_copy_async(up ? device.get() : host.get(), up ? host.get() : device.get(),
                                            kBytes, stream, {.context = &whole})
                            .plan();
      EXPECT_FALSE(plan.may_block) << to_string(plan);
    }
    for (const auto& release : releases) {
      EXPECT_TRUE(release()) << kBlocked;
    }
    must(cudaDeviceSynchronize());
    for (const auto& [stream, device] : targets) {
      EXPECT_TRUE(is_marked(up ? device.get() : host.get()));
    }
  }
}

}  // namespace
}  // namespace xferplan::test
