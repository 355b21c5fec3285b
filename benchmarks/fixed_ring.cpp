#include "benchmarks/fixed_ring.hpp"

#include <cstring>

#include "benchmarks/buffers.hpp"
#include "engine/staging/worker_pool.hpp"

namespace xferplan::bench {

FixedRing::FixedRing() {
  check(cudaMallocHost(reinterpret_cast<void**>(&ring_), kSlots * kSlotBytes));
  check(cudaStreamCreate(&stream_));
  for (cudaEvent_t& event : events_) {
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  }
  for (unsigned thread = 1; thread < kThreads; ++thread) {
    threads_.emplace_back([this, thread] { work(thread); });
  }
}

FixedRing::~FixedRing() {
  dst_ = nullptr;
  ++jobs_;
  jobs_.notify_all();
  for (cudaEvent_t event : events_) {
    cudaEventDestroy(event);
  }
  cudaStreamDestroy(stream_);
  cudaFreeHost(ring_);
}

void FixedRing::copy_share(unsigned thread) const {
  const std::size_t share = detail::round_up(detail::divide_up(bytes_, kThreads), 4 * detail::kKiB);
  if (const std::size_t offset = thread * share; offset < bytes_) {
    std::memcpy(dst_ + offset, src_ + offset, std::min(share, bytes_ - offset));
  }
}

void FixedRing::work(unsigned thread) {
  for (unsigned done = 0;; ++done) {
    for (const auto start = detail::Clock::now();
         jobs_ == done && detail::Clock::now() - start < detail::kLongestSpin;) {
      std::this_thread::yield();
    }
    jobs_.wait(done);
    if (dst_ == nullptr) {
      return;
    }
    copy_share(thread);
    --busy_;
  }
}

void FixedRing::copy_in_parallel(std::byte* dst, const std::byte* src, std::size_t bytes) {
  dst_ = dst;
  src_ = src;
  bytes_ = bytes;
  busy_ = kThreads - 1;
  ++jobs_;
  jobs_.notify_all();
  copy_share(0);
  while (busy_ != 0) {
    std::this_thread::yield();
  }
}

void FixedRing::upload(std::byte* device, const std::byte* host, std::size_t bytes) {
  for (std::size_t offset = 0; offset < bytes; offset += kSlotBytes) {
    const std::size_t chunk = std::min(kSlotBytes, bytes - offset);
    check(cudaEventSynchronize(event(offset)));
    copy_in_parallel(slot(offset), host + offset, chunk);
    check(cudaMemcpyAsync(device + offset, slot(offset), chunk, cudaMemcpyHostToDevice, stream_));
    check(cudaEventRecord(event(offset), stream_));
  }
  check(cudaStreamSynchronize(stream_));
}

void FixedRing::download(std::byte* host, const std::byte* device, std::size_t bytes) {
  std::size_t queued = 0;
  for (std::size_t offset = 0; offset < bytes; offset += kSlotBytes) {
    for (; queued < std::min(bytes, offset + kSlots * kSlotBytes); queued += kSlotBytes) {
      check(cudaMemcpyAsync(slot(queued), device + queued, std::min(kSlotBytes, bytes - queued),
                            cudaMemcpyDeviceToHost, stream_));
      check(cudaEventRecord(event(queued), stream_));
    }
    check(cudaEventSynchronize(event(offset)));
    copy_in_parallel(host + offset, slot(offset), std::min(kSlotBytes, bytes - offset));
  }
}

}  // namespace xferplan::bench
