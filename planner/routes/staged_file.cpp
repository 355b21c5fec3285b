#include <algorithm>

#include "planner/routes/staged.hpp"

namespace xferplan::detail {

Plan fitted_to_file(const Task& task, Plan plan) {
  if (task.form == Form::file) {
    plan.threads = task.file.sequential ? 1 : plan.threads;
    plan.chunk_bytes = round_up(plan.chunk_bytes, task.file.block_bytes);
    plan.store = Store::cached;  // Linux does the copying.
  }
  return plan;
}

Plan plan_for_unmeasured_file(const Budget& budget, const Task& task) {
  // Requests in flight at once. Their threads mostly sleep.
  constexpr std::size_t kDiskThreads = 16;
  // One thread is far slower than the link, so a few slots hide the link. A pipe may hold them for long.
  constexpr std::size_t kSlotsForOneThread = 4;

  const std::size_t chunks = divide_up(task.bytes, kDiskRequestBytes);
  // A disk gets twice as many slots as threads, so that one late request idles none.
  const std::size_t slots =
      task.file.from_disk ? std::clamp<std::size_t>(budget.share_bytes() / kDiskRequestBytes, 2, kMaxSlots)
                          : kSlotsForOneThread;
  Plan plan = plan_for(task, Route::staged);
  plan.chunk_bytes = std::min(task.bytes, kDiskRequestBytes);
  plan.slots = static_cast<unsigned>(std::min(slots, chunks));
  plan.threads = task.file.from_disk
                     ? static_cast<unsigned>(std::min({kDiskThreads, chunks, std::size_t{budget.threads}}))
                     : 1;
  return plan;
}

}  // namespace xferplan::detail
