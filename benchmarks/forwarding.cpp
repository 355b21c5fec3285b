// What `xferplan run` adds to a small copy. The cases exist only under that command:
//   xferplan run -- xferplan_benchmarks --benchmark_filter=^forwarded/

#include <dlfcn.h>

#include <stdexcept>

#include "benchmarks/buffers.hpp"

namespace xferplan::bench {
namespace {

using Memcpy = decltype(&cudaMemcpyAsync);

/// The shared runtime's file, and the version of its symbols.
std::string runtime_name() { return "libcudart.so." + std::to_string(CUDART_VERSION / 1000); }

Memcpy memcpy_in(void* scope) {
  return reinterpret_cast<Memcpy>(dlvsym(scope, "cudaMemcpyAsync", runtime_name().c_str()));
}

/// Only the calls are timed: the noise of a following synchronize would hide the difference.
void add_forwarded(Memory memory, std::size_t bytes) {
  add_case(
      "forwarded/" + std::string(to_string(memory)) + '/' + size_name(bytes), [=](benchmark::State& state) {
        void* runtime = dlopen(runtime_name().c_str(), RTLD_NOW);
        if (runtime == nullptr) {
          throw std::runtime_error(dlerror());  // NOLINT(concurrency-mt-unsafe)
        }
        std::byte* const device = device_memory(bytes);
        const std::byte* const host = cold_host(memory, bytes);
        const auto calling = [=](Memcpy copy) {
          return [=] {
            constexpr int kCalls = 16;
            check(cudaDeviceSynchronize());
            return detail::time_of([&] {
                     for (int call = 0; call < kCalls; ++call) {
                       check(copy(device, host, bytes, cudaMemcpyHostToDevice, nullptr));
                     }
                   }) /
                   kCalls;
          };
        };
        const std::vector<double> seconds = compare(
            state, {{"xferplan", calling(memcpy_in(RTLD_DEFAULT))}, {"cuda", calling(memcpy_in(runtime))}});
        state.counters["added_ns"] = 1e9 * (seconds[0] - seconds[1]);
      });
}

const bool kRegistered = [] {
  if (memcpy_in(RTLD_DEFAULT) != nullptr) {
    add_forwarded(Memory::pageable, 8);
    add_forwarded(Memory::pageable, 4 * detail::kKiB);
    add_forwarded(Memory::pinned, 4 * detail::kKiB);
    // Large enough that the preloaded library queries the pointers' attributes.
    add_forwarded(Memory::pinned, 256 * detail::kKiB);
  }
  return true;
}();

}  // namespace
}  // namespace xferplan::bench
