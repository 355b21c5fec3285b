// The fake driver's calls for shapes. Its kernels run the real kernels' code, one GPU thread after another.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

#include "engine/device/kernels/items.hpp"
#include "engine/host/row_loops.hpp"
#include "planner/shape/boxes.hpp"
#include "tests/support/fake_driver.hpp"
#include "tests/support/kernel_memory.hpp"

namespace xferplan::test {
namespace {

using detail::at_address;
using detail::Box;
using detail::Side;
using detail::Space;
using detail::StreamHandle;

void check_like_cuda(const FakeMemory& memory, const Box& box) {
  const auto check = [&](const void* pointer, Side side) {
    const std::ptrdiff_t row = detail::stride_of(box.rows, side);
    const std::ptrdiff_t layer = detail::stride_of(box.layers, side);
    if (box.layers.count > 1 &&
        (layer <= 0 || layer % row != 0 || detail::magnitude(layer / row) < box.rows.count)) {
      throw refusal(Status::invalid_value, "a layer's pitch is no count of rows");
    }
    const detail::Strided shape{.width = box.width, .rank = 2, .axes = {box.rows, box.layers}};
    static_cast<void>(memory.check(pointer, shape.extent(side).bytes, side == Side::dst));
  };
  if (!detail::fits_rows(box.width, box.rows)) {
    throw refusal(Status::invalid_value, "a pitch is too small or too large");
  }
  check(box.dst, Side::dst);
  check(box.src, Side::src);
}

std::vector<Copy> rows_of(const Box& box) {
  std::vector<Copy> rows;
  const detail::Strided shape{
      detail::address_of(box.dst), detail::address_of(box.src), box.width, 2, {box.rows, box.layers}};
  detail::for_each_line(shape, 0, shape.bytes(), [&](const detail::Line& line) {
    for (std::size_t row = 0; row < line.rows.count; ++row) {
      rows.push_back({at_address(detail::stepped(line.dst, line.rows.dst_stride, row)),
                      at_address(detail::stepped(line.src, line.rows.src_stride, row)), line.width});
    }
  });
  return rows;
}

}  // namespace

void FakeDriver::copy_box(const Box& box) {
  admit(Call::copy);
  refuse_without_peer_call(box.dst, box.src);
  check_like_cuda(memory_, box);
  copy_now(rows_of(box), nullptr);
}

void FakeDriver::queue_box(const Box& box, StreamHandle stream) {
  admit(Call::queue_copy);
  refuse_without_peer_call(box.dst, box.src);
  check_like_cuda(memory_, box);
  start_copies(rows_of(box), stream_of(stream));
  throw_if_crashed();
}

void FakeDriver::queue_peer_box(const Box& box, detail::Peers peers, StreamHandle stream) {
  admit(Call::queue_copy);
  EXPECT_EQ(peers.dst, memory_.locate(box.dst).device);
  EXPECT_EQ(peers.src, memory_.locate(box.src).device);
  if (box.rows.count > 1 || box.layers.count > 1) {
    check_like_cuda(memory_, box);
  }
  start_copies(rows_of(box), stream_of(stream));
  throw_if_crashed();
}

void FakeDriver::queue_batch(std::span<const Copy> copies, StreamHandle stream) {
  admit(Call::queue_copy);
  EXPECT_LE(copies.size(), 8192U) << "a batch call of tens of thousands of pieces hangs or crashes";
  for (const Copy& piece : copies) {
    refuse_without_peer_call(piece.dst, piece.src);
    if (!capabilities_.batches_registered_memory && (memory_.locate(piece.dst).space == Space::pinned ||
                                                     memory_.locate(piece.src).space == Space::pinned)) {
      ADD_FAILURE() << "on WSL2, registered memory in the batch call kills the context";
      break;
    }
  }
  const auto is_unpinned = [&](const Copy& piece) {
    return memory_.locate(piece.dst).space == Space::unregistered ||
           memory_.locate(piece.src).space == Space::unregistered;
  };
  std::size_t unpinned_bytes = 0;
  for (const Copy& piece : copies) {
    unpinned_bytes += is_unpinned(piece) ? piece.bytes : 0;
  }
  // With mixed sizes, a real driver is known to survive passing either limit alone.
  const auto differs = [&](const Copy& piece) { return piece.bytes != copies.front().bytes; };
  if (std::ranges::any_of(copies, differs)) {
    EXPECT_LE(std::ranges::count_if(copies, is_unpinned), 1000) << "such a batch call can fault the GPU";
    EXPECT_LE(unpinned_bytes, std::size_t{1} << 20) << "such a batch call can fault the GPU";
  }
  // Last first, since CUDA promises no order.
  start_copies({copies.rbegin(), copies.rend()}, stream_of(stream), false);
  throw_if_crashed();
}

void FakeDriver::load_kernels() {
  admit(Call::load_kernels);
  streams_.synchronize_device(device_now());
  kernels_loaded_in_.at(static_cast<std::size_t>(device_now())) =
      context_ids_.at(static_cast<std::size_t>(device_now())).load();
}

void FakeDriver::check_launch(StreamHandle stream) {
  admit(Call::queue_kernel);
  const auto device = static_cast<std::size_t>(device_now());
  EXPECT_EQ(kernels_loaded_in_.at(device), context_ids_.at(device))
      << "launched a kernel that was not loaded";
  if (FakeStreams::device_of(stream_of(stream)) != device_now()) {
    throw refusal(Status::invalid_value, "the stream is another GPU's");
  }
}

template <typename Job>
void FakeDriver::launch(const Job& job, StreamHandle stream) {
  check_launch(stream);
  streams_.queue(stream_of(stream), {[this, job] {
                   const KernelMemory memory(memory_);
                   for (std::size_t thread = 0; thread < kGpuThreads; ++thread) {
                     detail::copy_items(memory, job, thread, kGpuThreads);
                   }
                 }});
  throw_if_crashed();
}

void FakeDriver::queue_kernel(const detail::StridedJob& job, StreamHandle stream) { launch(job, stream); }

void FakeDriver::queue_kernel(const detail::BatchJob& job, StreamHandle stream) { launch(job, stream); }

detail::DeviceAddress FakeDriver::map(const void* pinned) {
  admit(Call::map);
  if (memory_.locate(pinned).space != Space::pinned) {
    throw refusal(Status::invalid_value, "the memory is not pinned");
  }
  return FakeMemory::alias_of(pinned);
}

bool FakeDriver::is_write_combined(const void* /*pinned*/) { return write_combined_; }

}  // namespace xferplan::test
