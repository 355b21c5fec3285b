// xferplan as a guest of a program that needs the cores, and on a machine that was never calibrated.

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <ctime>
#include <list>
#include <thread>
#include <xferplan/xferplan.hpp>

#include "base/finally.hpp"
#include "benchmarks/background_load.hpp"
#include "benchmarks/buffers.hpp"
#include "benchmarks/busy_kernel.hpp"
#include "engine/device/driver_scopes.hpp"

namespace xferplan::bench {
namespace {

using detail::kKiB;
using detail::kMiB;

/// Queues a copy, by xferplan or by CUDA's own call.
void queue_copy(bool by_xferplan, std::byte* dst, const std::byte* src, std::size_t bytes,
                cudaStream_t stream) {
  if (by_xferplan) {
    static_cast<void>(plan_and_copy_async(dst, src, bytes, stream));
  } else {
    check(cudaMemcpyAsync(dst, src, bytes, cudaMemcpyDefault, stream));
  }
}

/// `run` gets whether to use xferplan, and returns its seconds.
void compare_with_cuda(benchmark::State& state, const std::function<double(bool)>& run,
                       const Sampling& sampling = {}) {
  const std::vector<double> seconds = compare(
      state, {{"xferplan", [&] { return run(true); }}, {"cuda", [&] { return run(false); }}}, sampling);
  state.counters["cuda_us"] = 1e6 * seconds[1];
}

void without_profile(benchmark::State& state, std::size_t bytes, bool prepared) {
  Context context({.profile = Profile::embedded()});
  if (prepared) {
    context.prepare();
  }
  compare(state, {copier("xferplan", Direction::up, Memory::pageable, bytes,
                         [&](std::byte* dst, const std::byte* src) {
                           plan_and_copy(dst, src, bytes, {}, {.context = &context});
                         }),
                  cuda_copier("cuda", Direction::up, Memory::pageable, bytes)});
}

/// So many steps of a kernel and an asynchronous upload of 4 KiB, and then a synchronize. One step has no
/// kernel.
void small_steps(benchmark::State& state, int steps, bool on_busy_cpus) {
  const detail::OwnedStream stream(detail::system_driver());
  std::byte* const device = device_memory(4 * kKiB);
  const std::byte* const host = cold_host(Memory::pageable, 4 * kKiB);
  const std::shared_ptr<void> load = on_busy_cpus ? load_every_cpu() : nullptr;
  compare_with_cuda(state,
                    [&](bool by_xferplan) {
                      const auto run = [&] {
                        for (int step = 0; step < steps; ++step) {
                          check(steps > 1 ? queue_busy_kernel(10e-6, stream.handle()) : cudaSuccess);
                          queue_copy(by_xferplan, device, host, 4 * kKiB, stream.handle());
                        }
                      };
                      return time_through_sync(run, stream.handle());
                    },
                    {.min_rounds = 9, .seconds = 0.3});
}

/// The time in which each thread makes 200 uploads in a stream of its own, and waits for each.
void from_threads(benchmark::State& state, unsigned threads, std::size_t bytes, bool per_thread) {
  std::byte* const device = device_memory(threads * bytes);
  const std::byte* const host = cold_host(Memory::pageable, threads * bytes);
  std::list<detail::OwnedStream> streams;
  while (streams.size() < threads) {
    streams.emplace_back(detail::system_driver());
  }
  compare_with_cuda(state, [&](bool by_xferplan) {
    return detail::time_of([&] {
      std::vector<std::jthread> copiers;
      for (const detail::OwnedStream& created : streams) {
        copiers.emplace_back([=, offset = copiers.size() * bytes,
                              stream = per_thread ? cudaStreamPerThread : created.handle()] {
          for (int copy = 0; copy < 200; ++copy) {
            queue_copy(by_xferplan, device + offset, host + offset, bytes, stream);
            check(cudaStreamSynchronize(stream));
          }
        });
      }
    });
  });
}

/// Run it in many processes at once. They all change between xferplan and CUDA's call by the same clock, and
/// each counts the uploads that it makes.
void in_step_with_other_processes(benchmark::State& state) {
  constexpr std::chrono::milliseconds kTurn{250};
  constexpr std::size_t kBuffers = 32;
  const std::vector<std::byte> host(kBuffers * kMiB, std::byte{1});
  const detail::DeviceBuffer device(detail::system_driver(), kMiB);
  const auto turn = [&] { return detail::Clock::now().time_since_epoch() / kTurn; };
  std::array<double, 2> copies{};
  while (state.KeepRunning()) {
    // The first turns are for the other processes to start.
    const auto first = turn() + 8;
    for (std::size_t copy = 0; turn() < first + 12; ++copy) {
      const auto now = turn();
      queue_copy(now % 2 == 0, device.data(), &host[copy % kBuffers * kMiB], kMiB, nullptr);
      check(cudaStreamSynchronize(nullptr));
      copies.at(static_cast<std::size_t>(now % 2)) += now >= first ? 1 : 0;
    }
    state.SetIterationTime(detail::seconds_of(6 * kTurn) / copies[0]);
  }
  state.counters["vs_cuda"] = copies[0] / copies[1];
}

/// Copies at a steady pace. Beside the copies' times, it counts all of the process's CPU time.
void paced(benchmark::State& state, Direction direction, std::size_t bytes,
           std::chrono::microseconds period) {
  Plan plan;
  const std::array methods{
      copier("", direction, Memory::pageable, bytes,
             [&](std::byte* dst, const std::byte* src) { plan = plan_and_copy(dst, src, bytes); }),
      cuda_copier("", direction, Memory::pageable, bytes)};
  std::array<std::vector<double>, 2> cores;
  compare_with_cuda(
      state,
      [&](bool by_xferplan) {
        std::vector<double> seconds(static_cast<std::size_t>(std::chrono::milliseconds(200) / period));
        const std::clock_t before = std::clock();
        const double elapsed = detail::time_of([&] {
          auto next = detail::Clock::now();
          for (double& each : seconds) {
            each = methods.at(by_xferplan ? 0 : 1).run();
            std::this_thread::sleep_until(next += period);
          }
        });
        cores.at(by_xferplan ? 0 : 1)
            .push_back(static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC / elapsed);
        return detail::median(seconds);
      },
      {.min_rounds = 3});
  state.counters["cores"] = detail::median(cores[0]);
  state.counters["cuda_cores"] = detail::median(cores[1]);
  state.SetLabel(to_string(plan));
}

/// Into a shared mapping of a new file in the current folder, as NumPy's memmap makes it.
void into_new_file(benchmark::State& state, std::size_t bytes) {
  Plan plan;
  compare_with_cuda(state,
                    [&](bool by_xferplan) {
                      std::string name = "xferplan-benchmark-XXXXXX";
                      const int file = mkstemp(name.data());
                      unlink(name.c_str());
                      void* const host =
                          ftruncate(file, static_cast<off_t>(bytes)) == 0
                              ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                              : MAP_FAILED;
                      close(file);
                      if (host == MAP_FAILED) {
                        throw std::runtime_error("cannot map a new file in the current folder");
                      }
                      const detail::Finally unmap([&] { munmap(host, bytes); });
                      // A new context, so that it is the first such copy.
                      Context context;
                      return time_through_sync([&] {
                        if (by_xferplan) {
                          plan = plan_and_copy(host, device_memory(bytes), bytes, {}, {.context = &context});
                        } else {
                          check(cudaMemcpy(host, device_memory(bytes), bytes, cudaMemcpyDefault));
                        }
                      });
                    },
                    {.min_rounds = 3});
  state.SetLabel(to_string(plan));
}

/// 50 KB of pinned memory, queued just after another stream's 200 MB.
void beside_large_pinned(benchmark::State& state, Direction direction) {
  constexpr std::size_t kLarge = 200'000'000;
  constexpr std::size_t kSmall = 50'000;
  const std::array streams{detail::OwnedStream(detail::system_driver()),
                           detail::OwnedStream(detail::system_driver())};
  std::byte* const device = device_memory(kLarge + kSmall);
  std::byte* const host = cold_host(Memory::pinned, kLarge + kSmall);
  std::array<std::vector<double>, 2> large_seconds;
  compare_with_cuda(state, [&](bool by_xferplan) {
    const auto queue = [&](std::size_t offset, std::size_t bytes, cudaStream_t stream) {
      const bool up = direction == Direction::up;
      queue_copy(by_xferplan, (up ? device : host) + offset, (up ? host : device) + offset, bytes, stream);
    };
    double small_seconds = 0;
    const auto both = [&] {
      queue(0, kLarge, streams[0].handle());
      std::this_thread::sleep_for(std::chrono::microseconds(300));
      small_seconds =
          time_through_sync([&] { queue(kLarge, kSmall, streams[1].handle()); }, streams[1].handle());
    };
    large_seconds.at(by_xferplan ? 0 : 1).push_back(time_through_sync(both, streams[0].handle()));
    return small_seconds;
  });
  state.counters["large_vs_cuda"] = detail::median(large_seconds[1]) / detail::median(large_seconds[0]);
}

const bool kRegistered = [] {
  using benchmark::State;
  for (const std::size_t bytes : {512 * kKiB, kMiB, 2 * kMiB}) {
    for (const bool prepared : {false, true}) {
      add_case(fmt::format("guest/no_profile/{}/{}", prepared ? "prepared" : "unprepared", size_name(bytes)),
               [=](State& state) { without_profile(state, bytes, prepared); });
    }
  }
  for (const int steps : {1, 100}) {
    add_case(fmt::format("guest/steps/quiet/{}", steps),
             [=](State& state) { small_steps(state, steps, false); });
    add_case(fmt::format("guest/steps/busy_cpus/{}", steps),
             [=](State& state) { small_steps(state, steps, true); });
  }
  for (const bool per_thread : {false, true}) {
    add_case(fmt::format("guest/threads/{}/16x64KiB", per_thread ? "per_thread" : "non_blocking"),
             [=](State& state) { from_threads(state, 16, 64 * kKiB, per_thread); });
  }
  add_case("guest/new_file/256MiB", [](State& state) { into_new_file(state, 256 * kMiB); });
  add_case("in_step/1MiB", in_step_with_other_processes);
  for (const Direction direction : {Direction::up, Direction::down}) {
    const std::string_view way = to_string(direction);
    add_case(fmt::format("guest/paced/{}/1MiB", way),
             [=](State& state) { paced(state, direction, kMiB, std::chrono::microseconds(500)); });
    add_case(fmt::format("guest/paced/{}/24MB", way),
             [=](State& state) { paced(state, direction, 24'000'000, std::chrono::milliseconds(20)); });
    add_case(fmt::format("guest/beside_large/{}", way),
             [=](State& state) { beside_large_pinned(state, direction); });
  }
  return true;
}();

}  // namespace
}  // namespace xferplan::bench
