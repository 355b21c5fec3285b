#include <fmt/format.h>

#include <xferplan/xferplan.hpp>

#include "benchmarks/buffers.hpp"

namespace xferplan::bench {
namespace {

using detail::kKiB;
using detail::kMiB;

struct Rectangle {
  std::size_t width;
  std::size_t rows;
  std::size_t host_pitch;
  std::size_t device_pitch;
};

void add_rectangle(std::string_view group, Direction direction, Memory memory, const Rectangle& shape) {
  const std::string name =
      fmt::format("{}/{}/{}/{}x{},pitches={},{}", group, to_string(direction), to_string(memory),
                  size_name(shape.width), shape.rows, shape.host_pitch, shape.device_pitch);
  add_case(name, [=](benchmark::State& state) {
    const std::size_t bytes = shape.width * shape.rows;
    const std::size_t extent = shape.rows * std::max(shape.host_pitch, shape.device_pitch);
    const std::size_t dst_pitch = direction == Direction::up ? shape.device_pitch : shape.host_pitch;
    const std::size_t src_pitch = direction == Direction::up ? shape.host_pitch : shape.device_pitch;
    Plan plan;
    compare(state,
            {copier("xferplan", direction, memory, extent,
                    [&](std::byte* dst, const std::byte* src) {
                      plan = plan_and_copy_2d(dst, dst_pitch, src, src_pitch, shape.width, shape.rows);
                    }),
             copier("cuda", direction, memory, extent,
                    [&](std::byte* dst, const std::byte* src) {
                      check(cudaMemcpy2D(dst, dst_pitch, src, src_pitch, shape.width, shape.rows,
                                         cudaMemcpyDefault));
                    }),
             copier("contiguous", direction, memory, bytes,
                    [&](std::byte* dst, const std::byte* src) { plan_and_copy(dst, src, bytes); })},
            {.seconds = 0.05});
    state.SetLabel(to_string(plan));
  });
}

const bool kRegistered = [] {
  for (const Direction direction : {Direction::up, Direction::down}) {
    // 4096 x 4096 floats out of an 8192 x 8192 array, to a dense array and to one like it.
    add_rectangle("tile", direction, Memory::pageable, {16 * kKiB, 4096, 32 * kKiB, 16 * kKiB});
    add_rectangle("tile", direction, Memory::pageable, {16 * kKiB, 4096, 32 * kKiB, 32 * kKiB});
    for (const Rectangle& shape : {Rectangle{2 * kKiB, 16 * kKiB, 4 * kKiB, 4 * kKiB},
                                   {2 * kKiB, 128 * kKiB, 4 * kKiB, 4 * kKiB},
                                   {3001, 16 * kKiB, 5003, 4 * kKiB},
                                   {kMiB, 32, 2 * kMiB, 2 * kMiB}}) {
      add_rectangle("wide_rows", direction, Memory::pageable, shape);
    }
    for (const Rectangle& shape : {Rectangle{1, 64 * kKiB, 2, 2},
                                   {1, 4 * kMiB, 3, 1},
                                   {4, 64 * kKiB, 4096, 4096},
                                   {4, 64 * kKiB, 64, 4},
                                   {8, 4 * kMiB, 16, 16},
                                   {13, 256 * kKiB, 100, 64},
                                   {32, 64 * kKiB, 64, 64},
                                   {32, 64 * kKiB, 4096, 4096}}) {
      add_rectangle("narrow_rows", direction, Memory::pageable, shape);
    }
    for (const Rectangle& shape :
         {Rectangle{4, 64 * kKiB, 4096, 4096}, {8, 4 * kMiB, 16, 16}, {256, 256 * kKiB, 512, 512}}) {
      add_rectangle("other_rows", direction, Memory::pinned, shape);
    }
    add_rectangle("other_rows", direction, Memory::pageable, {256, 256 * kKiB, 512, 512});
  }
  for (const Rectangle& shape : {Rectangle{4, kMiB, 16, 4}, {1001, 64 * kKiB, 2003, 1024}}) {
    add_rectangle("other_rows", Direction::device, Memory::pageable, shape);
  }
  return true;
}();

}  // namespace
}  // namespace xferplan::bench
