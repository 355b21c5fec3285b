#include "bindings/python/core/pending.hpp"

#include <algorithm>
#include <deque>
#include <list>
#include <memory>
#include <thread>
#include <vector>
#include <xferplan/error.hpp>

// Flight::done() and Flight::wait() release the GIL and can run any Python code, so no iterator or reference
// into the queues is kept across them.

namespace xferplan::python::pending {
namespace {

/// Copies that finish in order. Queues are by thread because threads race to a shared stream, and because the
/// per-thread default stream has the same handle in all of them.
struct Queue {
  std::thread::id thread;
  std::vector<GpuStream> streams;
  std::deque<std::shared_ptr<Flight>> flights;  ///< Never empty.
};

std::list<Queue>& queues() {
  // Leaked, because Python may not be called from static destructors.
  static auto* const all = new std::list<Queue>;
  return *all;
}

/// Removes `oldest` from the front of its queue, and returns the next copy. Returns null if there is none, or
/// if another caller has already removed it and will handle the rest.
std::shared_ptr<Flight> pop(const std::shared_ptr<Flight>& oldest) {
  const auto queue = std::ranges::find(queues(), oldest, [](const Queue& it) { return it.flights.front(); });
  if (queue == queues().end()) {
    return nullptr;
  }
  queue->flights.pop_front();
  if (queue->flights.empty()) {
    queues().erase(queue);
    return nullptr;
  }
  return queue->flights.front();
}

}  // namespace

void add(const std::shared_ptr<Flight>& flight) {
  const std::thread::id thread = std::this_thread::get_id();
  const auto queue = std::ranges::find_if(
      queues(), [&](const Queue& it) { return it.thread == thread && it.streams == flight->streams(); });
  if (queue == queues().end()) {
    queues().push_back({thread, flight->streams(), {flight}});
  } else {
    queue->flights.push_back(flight);
  }
}

void let_go_of_finished() {
  std::vector<std::shared_ptr<Flight>> oldest;
  oldest.reserve(queues().size());
  for (const Queue& queue : queues()) {
    oldest.push_back(queue.flights.front());
  }
  for (std::shared_ptr<Flight>& flight : oldest) {
    while (flight != nullptr && flight->done()) {
      flight = pop(flight);
    }
  }
}

void wait_for_all() {
  std::vector<std::shared_ptr<Flight>> flights;
  for (const Queue& queue : queues()) {
    flights.insert(flights.end(), queue.flights.begin(), queue.flights.end());
  }
  for (const std::shared_ptr<Flight>& flight : flights) {
    try {
      flight->wait();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): Transfer.wait() throws it again.
    }
  }
}

}  // namespace xferplan::python::pending
