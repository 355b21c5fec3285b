#include "bindings/python/core/pending.hpp"

#include <algorithm>
#include <deque>
#include <list>
#include <memory>
#include <thread>
#include <vector>
#include <xferplan/error.hpp>

// QueuedCopy::done() and QueuedCopy::wait() release the GIL and can run any Python code, so no iterator or
// reference into the queues is kept across them.

namespace xferplan::python::pending {
namespace {

/// Copies that finish in order. Queues are by thread because threads race to a shared stream, and because the
/// per-thread default stream has the same handle in all of them.
struct Queue {
  std::thread::id thread;
  std::vector<GpuStream> streams;
  std::deque<std::shared_ptr<QueuedCopy>> copies;  ///< Never empty.
};

std::list<Queue>& queues() {
  // Leaked, because Python may not be called from static destructors.
  static auto* const all = new std::list<Queue>;
  return *all;
}

/// Removes `oldest` from the front of its queue, and returns the next copy. Returns null if there is none, or
/// if another caller has already removed it and will handle the rest.
std::shared_ptr<QueuedCopy> pop(const std::shared_ptr<QueuedCopy>& oldest) {
  const auto queue = std::ranges::find(queues(), oldest, [](const Queue& it) { return it.copies.front(); });
  if (queue == queues().end()) {
    return nullptr;
  }
  queue->copies.pop_front();
  if (queue->copies.empty()) {
    queues().erase(queue);
    return nullptr;
  }
  return queue->copies.front();
}

}  // namespace

void add(const std::shared_ptr<QueuedCopy>& queued) {
  const std::thread::id thread = std::this_thread::get_id();
  const auto queue = std::ranges::find_if(
      queues(), [&](const Queue& it) { return it.thread == thread && it.streams == queued->streams(); });
  if (queue == queues().end()) {
    queues().push_back({thread, queued->streams(), {queued}});
  } else {
    queue->copies.push_back(queued);
  }
}

void release_finished() {
  std::vector<std::shared_ptr<QueuedCopy>> oldest;
  oldest.reserve(queues().size());
  for (const Queue& queue : queues()) {
    oldest.push_back(queue.copies.front());
  }
  for (std::shared_ptr<QueuedCopy>& queued : oldest) {
    while (queued != nullptr && queued->done()) {
      queued = pop(queued);
    }
  }
}

void wait_for_all() {
  std::vector<std::shared_ptr<QueuedCopy>> copies;
  for (const Queue& queue : queues()) {
    copies.insert(copies.end(), queue.copies.begin(), queue.copies.end());
  }
  for (const std::shared_ptr<QueuedCopy>& queued : copies) {
    try {
      queued->wait();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): Transfer.wait() throws it again.
    }
  }
}

}  // namespace xferplan::python::pending
