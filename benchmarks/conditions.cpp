// xferplan against CUDA's call under loads that the calibration, made on an idle machine, did not see.

#include <fmt/format.h>

#include <atomic>
#include <cstring>
#include <numeric>
#include <thread>
#include <xferplan/xferplan.hpp>

#include "benchmarks/background_load.hpp"
#include "benchmarks/buffers.hpp"
#include "engine/device/driver_scopes.hpp"

namespace xferplan::bench {
namespace {

using detail::kKiB;
using detail::kMiB;

/// Rows, with the same pitch on both sides.
struct Job {
  Direction direction;
  Memory memory;
  std::size_t width;
  std::size_t rows = 1;
  std::size_t pitch = width;
  bool copy_engines_only = false;

  [[nodiscard]] std::size_t extent() const { return rows * pitch; }
  [[nodiscard]] Plan by_xferplan(std::byte* dst, const std::byte* src, Context& context) const {
    const Options options{.context = &context, .copy_engines_only = copy_engines_only};
    return rows == 1 ? plan_and_copy(dst, src, width, {}, options)
                     : plan_and_copy_2d(dst, pitch, src, pitch, width, rows, {}, options);
  }
  void by_cuda(std::byte* dst, const std::byte* src) const {
    check(rows == 1 ? cudaMemcpy(dst, src, width, cudaMemcpyDefault)
                    : cudaMemcpy2D(dst, pitch, src, pitch, width, rows, cudaMemcpyDefault));
  }
  [[nodiscard]] std::string name() const {
    return fmt::format("{}/{}/{}{}{}", to_string(direction), to_string(memory), size_name(width),
                       rows > 1 ? fmt::format("x{}", rows) : "", copy_engines_only ? "/copy_engines" : "");
  }
};

std::vector<Job> all_jobs() {
  std::vector<Job> jobs;
  for (const Direction direction : {Direction::up, Direction::down}) {
    for (const std::size_t bytes : {256 * kKiB, 512 * kKiB, kMiB, 4 * kMiB, 16 * kMiB, 64 * kMiB}) {
      jobs.push_back({direction, Memory::pageable, bytes});
    }
    for (const Memory memory : {Memory::pageable, Memory::pinned}) {
      jobs.push_back({direction, memory, 8, 256 * kKiB, 32});
    }
    jobs.push_back({direction, Memory::pageable, 8, 256 * kKiB, 32, true});
  }
  return jobs;
}

/// Copies the other way without pause, by whichever call is being timed.
class OppositeCopies {
 public:
  OppositeCopies(Direction timed, Context& context)
      : thread_([this, timed, &context](const std::stop_token& stop) { run(timed, context, stop); }) {}

  void use_xferplan(bool ours) { ours_ = ours; }

 private:
  void run(Direction timed, Context& context, const std::stop_token& stop) {
    constexpr std::size_t kBytes = 4 * kMiB;
    constexpr std::size_t kBuffers = 64;
    const detail::OwnedStream stream(detail::system_driver());
    for (std::size_t copy = 0; !stop.stop_requested(); ++copy) {
      std::byte* const host = host_.data() + copy % kBuffers * kBytes;
      std::byte* const dst = timed == Direction::up ? host : device_.data();
      const std::byte* const src = timed == Direction::up ? device_.data() : host;
      if (ours_) {
        plan_and_copy(dst, src, kBytes, stream.handle(), {.context = &context});
      } else {
        check(cudaMemcpyAsync(dst, src, kBytes, cudaMemcpyDefault, stream.handle()));
        check(cudaStreamSynchronize(stream.handle()));
      }
    }
  }

  std::vector<std::byte> host_{256 * kMiB, std::byte{1}};
  detail::DeviceBuffer device_{detail::system_driver(), 4 * kMiB};
  std::atomic<bool> ours_{false};
  std::jthread thread_;
};

struct Condition {
  const char* name;
  std::shared_ptr<void> (*start)() = nullptr;
  bool hot = false;  ///< The same host buffer is written just before each copy.
  bool opposite = false;
};

double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

/// Uses a new context, so that the slow copies before the library backs off are counted.
void compare_job(benchmark::State& state, const Condition& condition, const Job& job) {
  Context context;
  context.prepare();
  const auto opposite =
      condition.opposite ? std::make_unique<OppositeCopies>(job.direction, context) : nullptr;
  std::byte* const hot = cold_host(job.memory, job.extent());
  std::vector<double> backed_off;
  const auto run = [&](bool ours) {
    std::byte* const host = condition.hot ? hot : cold_host(job.memory, job.extent());
    std::byte* const dst = job.direction == Direction::up ? device_memory(job.extent()) : host;
    const std::byte* const src = job.direction == Direction::up ? host : device_memory(job.extent());
    if (condition.hot) {
      std::memset(host, ours ? 1 : 2, job.extent());
    }
    if (opposite != nullptr) {
      opposite->use_xferplan(ours);
    }
    return time_through_sync([&] {
      if (ours) {
        backed_off.push_back(job.by_xferplan(dst, src, context).fallback == Fallback::backed_off ? 1 : 0);
      } else {
        job.by_cuda(dst, src);
      }
    });
  };
  const auto timings =
      run_rounds({{"xferplan", [&] { return run(true); }}, {"cuda", [&] { return run(false); }}},
                 {.min_rounds = 7, .seconds = 0.25});
  state.counters[job.name() + ":us"] = 1e6 * detail::median(timings[0]);
  state.counters[job.name() + ":vs_cuda"] = detail::median(timings[1]) / detail::median(timings[0]);
  state.counters[job.name() + ":mean_vs_cuda"] = mean(timings[1]) / mean(timings[0]);
  state.counters[job.name() + ":backed_off"] = mean(backed_off);
}

const bool kRegistered = [] {
  // To measure under a CPU quota, run "quiet" in a cgroup.
  for (const Condition& condition : {Condition{"quiet"},
                                     {"full_gpu", fill_the_gpu},
                                     {"busy_cpus", load_every_cpu},
                                     {"four_processes", start_other_processes},
                                     {.name = "hot", .hot = true},
                                     {.name = "both_ways", .opposite = true}}) {
    add_case(fmt::format("conditions/{}", condition.name), [condition](benchmark::State& state) {
      // Allocate first: once the load fills the GPU, an allocation would wait for its kernels.
      static_cast<void>(device_memory(1));
      static_cast<void>(cold_host(Memory::pinned, 1));
      const std::shared_ptr<void> load = condition.start != nullptr ? condition.start() : nullptr;
      while (state.KeepRunning()) {
        state.SetIterationTime(detail::time_of([&] {
          for (const Job& job : all_jobs()) {
            compare_job(state, condition, job);
          }
        }));
      }
    });
  }
  return true;
}();

}  // namespace
}  // namespace xferplan::bench
