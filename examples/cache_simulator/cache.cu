#include "cache.hpp"

namespace {

constexpr unsigned kLanes = 32;
constexpr unsigned kAllLanes = ~0U;
constexpr std::size_t kLoadsAtOnce = 16;

/// The lanes for which the condition holds, as bits.
__device__ unsigned lanes_where(bool condition) { return __ballot_sync(kAllLanes, condition ? 1 : 0); }

/// Makes the line the set's most recently used. Returns true on a hit. `held` is the line in this lane's way.
__device__ bool touch(Address line, Address& held, unsigned lane) {
  const unsigned found = lanes_where(held == line);
  // On a hit, the lines newer than this one move back by one way. On a miss, all do.
  const Address newer = __shfl_up_sync(kAllLanes, held, 1);
  if (lane < kWays && (found == 0 || found >> lane != 0)) {
    held = lane == 0 ? line : newer;
  }
  return found != 0;
}

/// One warp simulates one set, with one way in each of its first kWays lanes. Every warp scans all the
/// addresses.
__global__ void simulate(Address* lines, const Address* addresses, std::size_t count, std::uint32_t* hits) {
  const unsigned set = blockIdx.x;
  const unsigned lane = threadIdx.x;
  Address held = lane < kWays ? lines[set * kWays + lane] : kNoLine;
  std::uint32_t set_hits = 0;
  for (std::size_t first = 0; first < count; first += kLoadsAtOnce * kLanes) {
    Address loaded[kLoadsAtOnce];
#pragma unroll
    for (std::size_t load = 0; load < kLoadsAtOnce; ++load) {
      const std::size_t index = first + load * kLanes + lane;
      loaded[load] = index < count ? addresses[index] / kLineBytes : kNoLine;
    }
#pragma unroll
    for (const Address seen : loaded) {
      for (unsigned ours = lanes_where(seen != kNoLine && seen % kSets == set); ours != 0; ours &= ours - 1) {
        const Address line = __shfl_sync(kAllLanes, seen, __ffs(static_cast<int>(ours)) - 1);
        set_hits += touch(line, held, lane) ? 1 : 0;
      }
    }
  }
  if (lane < kWays) {
    lines[set * kWays + lane] = held;
  }
  if (lane == 0) {
    hits[set] = set_hits;
  }
}

}  // namespace

cudaError_t queue_accesses(Address* lines, const void* addresses, std::size_t count, void* hits,
                           cudaStream_t stream) {
  void* arguments[] = {&lines, &addresses, &count, &hits};
  return cudaLaunchKernel(reinterpret_cast<const void*>(simulate), kSets, kLanes, arguments, 0, stream);
}
