// Every byte goes up, through a kernel, and down. The producer only writes one word at the start of a chunk,
// and the consumer only checks that word's result: a thread that touched every byte would be several times
// slower than the link, and would be all that these cases measured. The baselines produce and consume
// nothing.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <xferplan/pipeline.hpp>

#include "benchmarks/buffers.hpp"
#include "benchmarks/pipeline_kernel.hpp"
#include "engine/device/driver_scopes.hpp"

namespace xferplan::bench {
namespace {

using detail::kKiB;
using detail::kMiB;

constexpr std::uint32_t kFirstWord = 0x5eed;
constexpr std::size_t kRoundBytes = 4 * kMiB;

/// The number of hash rounds at which the kernel takes `weight` times as long as a pinned upload.
unsigned rounds_for(double weight) {
  constexpr std::size_t kBytes = 64 * kMiB;
  std::byte* device = device_memory(2 * kBytes);
  const Method upload = cuda_copier("upload", Direction::up, Memory::pinned, kBytes);
  const double wanted = weight * detail::median({upload.run(), upload.run(), upload.run()});
  unsigned rounds = 100;
  for (int step = 0; step < 6; ++step) {
    const double seconds =
        time_through_sync([&] { check(queue_hashing(device + kBytes, device, kBytes, rounds, nullptr)); });
    rounds = static_cast<unsigned>(std::ceil(rounds * wanted / seconds));
  }
  return rounds;
}

/// The work of a case.
struct Job {
  Job(std::size_t total, double weight) : bytes(total), rounds(rounds_for(weight)) {
    for (unsigned round = 0; round < rounds; ++round) {
      expected = hash_round(expected);
    }
  }

  /// Gives no estimate of the kernel's time, so the pipeline measures it during the run.
  [[nodiscard]] Method pipelined(std::string name, PipelineSettings settings,
                                 PipelinePlan* plan = nullptr) const {
    return {std::move(name), [=, this] {
              std::size_t left = bytes;
              const PipelineStages stages{
                  [&](std::span<std::byte> buffer) {
                    const std::size_t taken = std::min(left, buffer.size());
                    std::memcpy(buffer.data(), &kFirstWord, std::min(taken, sizeof kFirstWord));
                    left -= taken;
                    return taken;
                  },
                  [&](const DeviceChunk& chunk) {
                    check(queue_hashing(chunk.results, chunk.input, chunk.bytes, rounds, chunk.stream));
                    return chunk.bytes;
                  },
                  [&](const Chunk& /*chunk*/, std::span<const std::byte> results) {
                    if (std::memcmp(results.data(), &expected, sizeof expected) != 0) {
                      throw std::runtime_error("the pipeline delivered a wrong result");
                    }
                  }};
              return detail::time_of([&] {
                const PipelinePlan ran = run_pipeline(stages, {.total_bytes = bytes,
                                                               .record_bytes = 4,
                                                               .result_bytes_per_record = 4,
                                                               .settings = settings});
                if (plan != nullptr) {
                  *plan = ran;
                }
              });
            }};
  }

  /// Upload, kernel and download in one stream, from pinned memory, in steps of that size.
  [[nodiscard]] Method serial(std::string name, std::size_t step) const {
    return {std::move(name), [=, this] {
              std::byte* host = cold_host(Memory::pinned, step);
              std::byte* device = device_memory(2 * step);
              return detail::time_of([&] {
                for (std::size_t done = 0; done < bytes; done += step) {
                  check(cudaMemcpyAsync(device, host, step, cudaMemcpyDefault));
                  check(queue_hashing(device + step, device, step, rounds, nullptr));
                  check(cudaMemcpy(host, device + step, step, cudaMemcpyDefault));
                }
              });
            }};
  }

  /// One pinned copy each way at once, and no kernel: what the link allows.
  [[nodiscard]] Method both_ways() const {
    return {"both_ways", [this] {
              std::byte* host = cold_host(Memory::pinned, 2 * bytes);
              std::byte* device = device_memory(2 * bytes);
              const detail::OwnedStream down(detail::system_driver());
              return time_through_sync([&] {
                check(cudaMemcpyAsync(device, host, bytes, cudaMemcpyDefault));
                check(cudaMemcpyAsync(host + bytes, device + bytes, bytes, cudaMemcpyDefault, down.handle()));
                check(cudaStreamSynchronize(down.handle()));
              });
            }};
  }

  std::size_t bytes;
  unsigned rounds;
  std::uint32_t expected = kFirstWord;
};

void compare_with_serial(benchmark::State& state) {
  const Job job(512 * kMiB, 1);
  PipelinePlan plan;
  const double seconds = compare(state,
                                 {job.pipelined("xferplan", {}, &plan), job.serial("serial", job.bytes),
                                  job.serial("serial_chunks", kRoundBytes), job.both_ways()},
                                 {.min_rounds = 9})
                             .front();
  state.counters["GB/s"] = static_cast<double>(job.bytes) / seconds / 1e9;
  state.SetLabel(to_string(plan));
}

PipelineSettings sweep(const Job& job) {
  PipelineSettings best;
  double best_seconds = HUGE_VAL;
  for (const std::size_t chunk_bytes : {512 * kKiB, kMiB, 2 * kMiB, 4 * kMiB}) {
    for (const unsigned streams : {2U, 3U, 4U}) {
      for (const unsigned depth : {4U, 8U, 16U}) {
        const PipelineSettings settings{chunk_bytes, depth, streams};
        const Method method = job.pipelined("", settings);
        if (const double seconds = std::min(method.run(), method.run()); seconds < best_seconds) {
          best = settings;
          best_seconds = seconds;
        }
      }
    }
  }
  return best;
}

void add_sweep(std::string_view kernel, double weight, std::size_t bytes) {
  add_case(fmt::format("pipeline/sweep/{}/{}", kernel, size_name(bytes)), [=](benchmark::State& state) {
    const Job job(bytes, weight);
    PipelinePlan chosen;
    PipelinePlan best;
    // The sweep's best settings are timed again, since the minimum of many noisy timings is biased low.
    compare(state, {job.pipelined("xferplan", {}, &chosen), job.pipelined("best", sweep(job), &best)},
            {.min_rounds = 9, .seconds = 0.3});
    state.SetLabel(fmt::format("{}; best: chunk {}, depth {}, streams {}", to_string(chosen),
                               size_name(best.settings.chunk_bytes), best.settings.depth,
                               best.settings.streams));
  });
}

const bool kRegistered = [] {
  add_case("pipeline/balanced/512MiB", compare_with_serial);
  for (const std::size_t bytes : {32 * kMiB, 256 * kMiB}) {
    add_sweep("light", 0.1, bytes);
    add_sweep("balanced", 1, bytes);
    add_sweep("heavy", 4, bytes);
  }
  return true;
}();

}  // namespace
}  // namespace xferplan::bench
