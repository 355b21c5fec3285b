#include "benchmarks/background_load.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <xferplan/xferplan.hpp>

#include "benchmarks/buffers.hpp"
#include "benchmarks/busy_kernel.hpp"
#include "engine/device/driver_scopes.hpp"
#include "engine/host/cpus.hpp"

namespace xferplan::bench {
namespace {

constexpr const char* kChildVariable = "XFERPLAN_BENCHMARK_NEIGHBOUR";

/// Copies both ways, and writes a dot to standard output after each round. Exits when the parent closes that
/// pipe.
[[noreturn]] void copy_until_parent_exits() {
  constexpr std::size_t kBytes = 16 * detail::kMiB;
  do {
    plan_and_copy(device_memory(kBytes), cold_host(Memory::pageable, kBytes), kBytes);
    plan_and_copy(cold_host(Memory::pageable, kBytes), device_memory(kBytes), kBytes);
  } while (write(STDOUT_FILENO, ".", 1) == 1);
  std::_Exit(0);
}

const bool kRegistered = [] {
  if (std::getenv(kChildVariable) != nullptr) {  // NOLINT(concurrency-mt-unsafe): before main().
    add_case("neighbour", [](benchmark::State& /*state*/) { copy_until_parent_exits(); });
  }
  return true;
}();

}  // namespace

std::shared_ptr<void> fill_the_gpu() {
  const auto thread = std::make_shared<std::jthread>([](const std::stop_token& stop) {
    const detail::OwnedStream stream(detail::system_driver());
    while (!stop.stop_requested()) {
      for (int kernel = 0; kernel < 5; ++kernel) {
        check(queue_filling_kernel(20e-3, stream.handle()));
      }
      check(cudaStreamSynchronize(stream.handle()));
    }
  });
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  return thread;
}

std::shared_ptr<void> load_every_cpu() {
  const auto threads = std::make_shared<std::vector<std::jthread>>();
  for (unsigned cpu = 0; cpu < detail::usable_cpus().budget; ++cpu) {
    threads->emplace_back([](const std::stop_token& stop) {
      for (std::uint64_t state = 1; !stop.stop_requested(); benchmark::DoNotOptimize(state)) {
        state = state * 6364136223846793005U + 1;
      }
    });
  }
  return threads;
}

std::shared_ptr<void> start_other_processes() {
  const std::string command =
      fmt::format("{}=1 /proc/{}/exe --benchmark_filter=^neighbour 2>/dev/null", kChildVariable, getpid());
  const auto pipes = std::make_shared<std::array<std::shared_ptr<std::FILE>, 3>>();
  for (std::shared_ptr<std::FILE>& pipe : *pipes) {
    // NOLINTNEXTLINE(bugprone-command-processor): no user's text is in it.
    if (std::FILE* const opened = popen(command.c_str(), "re")) {
      pipe.reset(opened, pclose);
    }
  }
  for (const std::shared_ptr<std::FILE>& pipe : *pipes) {
    if (pipe == nullptr || std::fgetc(pipe.get()) != '.') {
      throw std::runtime_error("a background process did not start");
    }
  }
  return pipes;
}

}  // namespace xferplan::bench
