#include "engine/copies/file_plan.hpp"

#include <algorithm>

#include "engine/host/files/page_cache.hpp"

namespace xferplan::detail {
namespace {

/// One thread reads less than this before others could have woken.
constexpr std::size_t kSmallestSharedBytes = 256 * kKiB;

/// Enough to hide the cost of a system call.
constexpr std::size_t kCachedSliceBytes = 256 * kKiB;
/// Requests in flight at once. Their threads mostly sleep.
constexpr unsigned kDiskThreads = 16;

/// Of the kinds of memory that a profile measures, a mapped file is the nearest to a file.
Task task_for(const FileRange& range) {
  return Request{.bytes = range.bytes, .direction = range.direction, .memory = Memory::file_mapped};
}

/// One thread is far slower than the link, so a few small slots hide the link. A pipe may hold them for long.
Plan one_thread() { return {.route = Route::staged, .chunk_bytes = kMiB, .slots = 4}; }

/// Twice as many requests fit the slots as there are threads, so that one late request idles none.
Plan for_disk(const Budget& budget, std::size_t bytes) {
  const auto threads =
      static_cast<unsigned>(std::min<std::size_t>(kDiskThreads, divide_up(bytes, kDiskSliceBytes)));
  const auto slots = static_cast<unsigned>(budget.share_bytes() / kDiskSliceBytes);
  return {.route = Route::staged,
          .chunk_bytes = kDiskSliceBytes,
          .slots = std::max(slots, 2U),
          .threads = threads};
}

}  // namespace

Plan adopt_for_file(const Model& model, const FileRange& range, const Plan& given) {
  if (given.route != Route::staged && given.route != Route::direct) {
    throw Error(ErrorCode::invalid_argument,
                "the given plan's route cannot copy a file; choose the staged or the direct route");
  }
  return model.adopt(task_for(range), given);
}

FilePlan plan_for_file(const Model& model, OpenFile& file, const std::optional<Plan>& given) {
  const FileRange& range = file.range();
  const bool reads = range.direction == Direction::up;
  const bool cached = reads && range.bytes >= kSmallestSharedBytes && file.is_cached();
  if (reads && !cached && range.bytes >= kSmallestReadAheadBytes) {
    file.expect_disk();
  }

  Plan plan = cached && !given ? model.plan(task_for(range)) : Plan{};
  if (plan.route != Route::staged) {
    // Writes to the page cache queue for the file's lock, so more threads would gain nothing.
    const bool from_disk = !file.is_sequential() && (file.is_direct() || (reads && !cached));
    plan = adopt_for_file(
        model, range, given.value_or(from_disk ? for_disk(model.costs().budget, range.bytes) : one_thread()));
  }
  if (file.is_sequential()) {
    plan.threads = 1;
  }
  std::size_t slice_bytes = cached ? kCachedSliceBytes : kDiskSliceBytes;
  if (file.is_direct()) {
    plan.chunk_bytes = round_up(plan.chunk_bytes, file.block_bytes());
    slice_bytes = round_up(slice_bytes, file.block_bytes());
  }
  if (!cached) {
    // The profile knows neither disks nor pipes.
    plan.predicted_seconds = plan.baseline_seconds = 0;
  }
  plan.store = Store::cached;
  plan.pin_pays_from_copy = 0;
  plan.pin_pays = false;
  return {plan, slice_bytes, !cached};
}

}  // namespace xferplan::detail
