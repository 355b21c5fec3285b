// The fake's polling kernels. Their blocks run the real kernel's code, a step at a time and in a random
// order.

#include <algorithm>

#include "engine/device/kernels/polling.hpp"
#include "tests/support/fake_driver.hpp"
#include "tests/support/kernel_memory.hpp"

namespace xferplan::test {

using detail::BlockLeader;
using detail::PollingJob;
using detail::StreamHandle;

class FakeDriver::PollingKernel {
 public:
  using CopySlice = std::function<void(const KernelMemory&, std::uint32_t slice)>;

  PollingKernel(FakeDriver& driver, const PollingJob& job, FakeStreams::Stream stream, CopySlice copy_slice)
      : driver_(driver),
        job_(job),
        stream_(std::move(stream)),
        copy_slice_(std::move(copy_slice)),
        random_(static_cast<unsigned>(job.first_sequence)),
        blocks_(job.blocks) {
    job_.patience = driver.patience_;
  }

  [[nodiscard]] const FakeStreams::Stream& stream() const { return stream_; }

  /// Gives some blocks a step. True once all have left.
  bool advance() {
    const KernelMemory memory(driver_.memory_);
    const std::size_t started = std::min<std::size_t>(driver_.free_blocks_, blocks_.size());
    for (Block& block : std::span(blocks_).first(started)) {
      if (block.next == BlockLeader::Next::leave || random_() % 4 == 0) {
        continue;
      }
      // Copying is a step of its own, so that a block may be revoked while it holds a slice.
      if (block.next == BlockLeader::Next::copy) {
        copy_slice_(memory, block.leader.slice());
        BlockLeader::signal(memory, job_, block.leader.slice());
        block.next = BlockLeader::Next::wait;
      } else {
        block.next = block.leader.step(memory, job_);
      }
    }
    return std::ranges::all_of(blocks_,
                               [](const Block& block) { return block.next == BlockLeader::Next::leave; });
  }

 private:
  struct Block {
    BlockLeader leader;
    BlockLeader::Next next = BlockLeader::Next::wait;
  };

  FakeDriver& driver_;
  PollingJob job_;
  FakeStreams::Stream stream_;
  CopySlice copy_slice_;
  std::minstd_rand random_;
  std::vector<Block> blocks_;
};

template <typename Job>
void FakeDriver::launch_polling(const PollingJob& polling, const Job& job, StreamHandle stream) {
  check_launch(stream);
  const NoFaults no_faults;
  auto kernel = std::make_shared<PollingKernel>(
      *this, polling, stream_of(stream), [polling, job](const KernelMemory& memory, std::uint32_t slice) {
        for (std::size_t thread = 0; thread < kGpuThreads; ++thread) {
          detail::copy_slice(memory, polling, job, slice, thread, kGpuThreads);
        }
      });
  throw_if_crashed();
  streams_.queue(kernel->stream(), {[] {}, [kernel] { return kernel->advance(); }});
  const std::scoped_lock lock(mutex_);
  polling_kernels_.push_back(kernel);
  has_launched_polling_ = true;
}

void FakeDriver::queue_polling(const PollingJob& polling, const detail::StridedJob& job,
                               StreamHandle stream) {
  launch_polling(polling, job, stream);
}

void FakeDriver::queue_polling(const PollingJob& polling, const detail::BatchJob& job, StreamHandle stream) {
  launch_polling(polling, job, stream);
}

void FakeDriver::run_polling_kernels() {
  const NoFaults no_faults;
  std::vector<std::shared_ptr<PollingKernel>> kernels;
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(polling_kernels_, [](const auto& kernel) { return kernel.expired(); });
    for (const std::weak_ptr<PollingKernel>& each : polling_kernels_) {
      kernels.push_back(each.lock());
    }
  }
  for (const std::shared_ptr<PollingKernel>& kernel : kernels) {
    if (kernel != nullptr) {
      static_cast<void>(streams_.is_idle(kernel->stream()));
    }
  }
  // Time passes only where nothing else could end the host's wait, so that a slow test revokes no kernel.
  if (free_blocks_ == 0 || patience_ != UINT32_MAX || streams_.has_crashed()) {
    ticks_ += detail::Clock::duration(std::chrono::microseconds(20)).count();
  }
}

}  // namespace xferplan::test
