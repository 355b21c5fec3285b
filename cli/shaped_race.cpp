// The race's runners that copy a rectangle or a batch.

#include <algorithm>
#include <cstring>
#include <vector>
#include <xferplan/copy_shapes.hpp>

#include "calibrate/fit/sampler.hpp"
#include "cli/pattern.hpp"
#include "cli/race.hpp"
#include "engine/copies/batch.hpp"

namespace xferplan::cli {

Timing Race::copy_shaped(Runner runner, const Transfer& transfer, const Tiling& tiling, std::byte* host) {
  const Direction direction = transfer.direction;
  std::byte* const dst = direction == Direction::up ? device_.data() : host;
  const std::byte* const src = direction == Direction::up ? host : device_.data();
  const std::size_t dst_pitch = tiling.dst_pitch(direction);
  const std::size_t src_pitch = tiling.src_pitch(direction);
  const std::size_t count = transfer.bytes / tiling.piece_bytes;
  std::vector<Copy> pieces(tiling.is_batch ? count : 0);
  for (std::size_t index = 0; index < pieces.size(); ++index) {
    pieces[index] = {dst + index * dst_pitch, src + index * src_pitch, tiling.piece_bytes};
  }
  // Not the bare batch call, which is not safe with many pageable pieces.
  detail::BatchDescriptor cudas_batch(driver_, {.direction = direction, .dst = {}, .src = {}});
  cudas_batch.add_all(pieces, true);
  const Dimension rows{count, static_cast<std::ptrdiff_t>(dst_pitch), static_cast<std::ptrdiff_t>(src_pitch)};
  // CUDA's batch call refuses the legacy stream.
  const Stream stream = tiling.is_batch ? Stream(nullptr, detail::DefaultStream::per_thread) : Stream();
  const Options options{.context = &context_};
  const double seconds = detail::time_of([&] {
    if (runner == Runner::xferplan_shaped) {
      last_shaped_plan_ = tiling.is_batch ? plan_and_copy_batch(pieces, stream, options)
                                          : plan_and_copy_2d(dst, dst_pitch, src, src_pitch,
                                                             tiling.piece_bytes, count, stream, options);
    } else if (tiling.is_batch) {
      cudas_batch.queue_directly(stream.handle());
    } else {
      driver_.copy_box({dst, src, tiling.piece_bytes, rows, {}});
    }
    driver_.synchronize(stream.handle());
  });
  const Request request{.bytes = transfer.bytes, .direction = direction, .shape = tiling.shape(direction)};
  if (missing_curves(context_.planner().profile(), request)) {
    return {seconds, 0};
  }
  return {seconds, runner == Runner::xferplan_shaped ? last_shaped_plan_.predicted_seconds
                                                     : context_.planner().plan(request).baseline_seconds};
}

bool Race::is_right_shaped(Runner runner, const Transfer& transfer, const Tiling& tiling) {
  const bool up = transfer.direction == Direction::up;
  const std::span host(cold_buffer(runner, transfer), transfer.extent(&Tiling::host_pitch));
  std::vector<std::byte> device_image(transfer.extent(&Tiling::device_pitch));
  const std::span<std::byte> dst = up ? std::span(device_image) : host;
  const std::span<std::byte> src = up ? host : std::span(device_image);
  write_pattern(src, ++checks_);
  std::memset(dst.data(), 0, dst.size());

  copy(Runner::cuda_pageable, {Direction::up, device_image.size()}, device_image.data());
  copy_shaped(runner, transfer, tiling, host.data());
  copy(Runner::cuda_pageable, {Direction::down, device_image.size()}, device_image.data());

  for (std::size_t index = 0; index < transfer.bytes / tiling.piece_bytes; ++index) {
    std::byte* const piece = &dst[index * tiling.dst_pitch(transfer.direction)];
    if (std::memcmp(piece, &src[index * tiling.src_pitch(transfer.direction)], tiling.piece_bytes) != 0) {
      return false;
    }
    std::memset(piece, 0, tiling.piece_bytes);
  }
  // What is left is the padding.
  return std::all_of(dst.begin(), dst.end(), [](std::byte value) { return value == std::byte{0}; });
}

}  // namespace xferplan::cli
