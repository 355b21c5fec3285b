#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <string>
#include <xferplan/request.hpp>

#include "base/units.hpp"
#include "benchmarks/comparison.hpp"
#include "calibrate/fixture/timing.hpp"
#include "engine/device/cuda/status.hpp"

namespace xferplan::bench {

inline void check(cudaError_t status) { detail::check(status, "run the benchmark"); }

/// Host memory that is not in cache. It is valid until the next call for the same kind of memory.
[[nodiscard]] std::byte* cold_host(Memory memory, std::size_t bytes);
/// The same device memory every time, of at least this size.
[[nodiscard]] std::byte* device_memory(std::size_t bytes);

/// The seconds from the start of the action to the end of a following synchronize.
template <typename Action>
[[nodiscard]] double time_through_sync(Action&& action, cudaStream_t stream = nullptr) {
  return detail::time_of([&] {
    std::forward<Action>(action)();
    check(cudaStreamSynchronize(stream));
  });
}

using CopyCall = std::function<void(std::byte* dst, const std::byte* src)>;

/// Times `copy` between cold host memory and the device, each of `extent` bytes.
[[nodiscard]] Method copier(std::string name, Direction direction, Memory memory, std::size_t extent,
                            CopyCall copy);
/// cudaMemcpy.
[[nodiscard]] Method cuda_copier(std::string name, Direction direction, Memory memory, std::size_t bytes);

/// Such as "16MiB", for the name of a case.
[[nodiscard]] std::string size_name(std::size_t bytes);

}  // namespace xferplan::bench
