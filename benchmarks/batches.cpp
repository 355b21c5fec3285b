#include <fmt/format.h>

#include "benchmarks/buffers.hpp"
#include "benchmarks/scattered_batch.hpp"

namespace xferplan::bench {
namespace {

using detail::kKiB;
using detail::kMiB;

void add_batch(Direction direction, Memory memory, std::size_t count, std::size_t piece_bytes) {
  const std::string name = fmt::format("batch/{}/{}/{}x{}", to_string(direction), to_string(memory), count,
                                       size_name(piece_bytes));
  add_case(name, [=](benchmark::State& state) {
    std::mt19937 random(1);  // The same layout on every run.
    const ScatteredBatch batch(direction, memory, std::vector(count, piece_bytes), 256, random);
    Plan plan;
    compare(state,
            {batch.by_xferplan(plan), batch.by_cuda(),
             cuda_copier("pinned", direction, Memory::pinned, batch.bytes())},
            {.min_rounds = 3, .seconds = 0.1});
    state.SetLabel(to_string(plan));
  });
}

const bool kRegistered = [] {
  for (const Direction direction : {Direction::up, Direction::down}) {
    for (const Memory memory : {Memory::pageable, Memory::pinned}) {
      for (const std::size_t count : {1U, 4U, 16U, 100U}) {
        add_batch(direction, memory, count, kKiB);
      }
      add_batch(direction, memory, 10'000, 256);
      for (const std::size_t piece_bytes : {4 * kKiB, 16 * kKiB, 64 * kKiB, 256 * kKiB, kMiB}) {
        add_batch(direction, memory, 256 * kMiB / piece_bytes, piece_bytes);
      }
    }
  }
  add_batch(Direction::device, Memory::pageable, 10'000, 4 * kKiB);
  return true;
}();

}  // namespace
}  // namespace xferplan::bench
