#include "tests/support/fake_streams.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <utility>

#include "tests/support/fake_memory.hpp"

namespace xferplan::test {

struct FakeStreams::Queue {
  struct Entry {
    Operation operation;
    std::vector<Mark> after;
  };

  int device = 0;
  bool blocking = false;
  bool legacy = false;
  bool live = false;  ///< Created and not destroyed.
  bool running = false;
  std::uint64_t done = 0;
  std::deque<Entry> entries = {};
  std::optional<Graph> capture = std::nullopt;
  std::uint64_t id = ++last_id;

  static inline std::atomic<std::uint64_t> last_id{0};

  [[nodiscard]] bool follows(const Queue& other) const {
    return &other == this ||
           (other.device == device && blocking && other.blocking && (legacy || other.legacy));
  }
};

namespace {

/// Nothing announces that a held operation has become ready, so waiters look this often.
constexpr std::chrono::microseconds kPoll{20};

constexpr std::uintptr_t kLegacyHandle = 1;
constexpr std::uintptr_t kPerThreadHandle = 2;

bool is_reached(const FakeStreams::Mark& mark) { return mark.stream->done >= mark.operations; }

FakeStreams::Mark end_of(const FakeStreams::Stream& stream) {
  return {stream, stream->done + stream->entries.size()};
}

bool has_work(const FakeStreams::Queue& queue) { return !queue.entries.empty(); }

}  // namespace

template <typename Predicate>
std::vector<FakeStreams::Stream> FakeStreams::streams_where(Predicate predicate) const {
  std::vector<Stream> found;
  for (const auto& [key, stream] : streams_) {
    if (predicate(*stream)) {
      found.push_back(stream);
    }
  }
  return found;
}

void FakeStreams::set_mode(Mode mode, unsigned seed) {
  Lock lock(mutex_);
  mode_ = Mode::deferred;
  if (scheduler_.joinable()) {
    changed_.notify_all();
    lock.unlock();
    scheduler_.join();
    lock.lock();
  }
  mode_ = mode;
  random_.seed(seed);
  if (mode == Mode::threaded) {
    scheduler_ = std::thread([this] { schedule(); });
  }
}

detail::StreamHandle FakeStreams::create(int device, bool blocking) {
  const Lock lock(mutex_);
  std::erase_if(streams_, [](const auto& entry) {
    return !entry.second->live && !has_work(*entry.second) && entry.second.use_count() == 1 &&
           !entry.second->capture && std::get<0>(entry.first) > kPerThreadHandle;
  });
  streams_[{++last_handle_, 0, {}}] =
      std::make_shared<Queue>(Queue{.device = device, .blocking = blocking, .live = true});
  return reinterpret_cast<detail::StreamHandle>(last_handle_);  // NOLINT(performance-no-int-to-ptr)
}

void FakeStreams::destroy(detail::StreamHandle handle) {
  const Lock lock(mutex_);
  const auto found = streams_.find({reinterpret_cast<std::uintptr_t>(handle), 0, {}});
  ASSERT_TRUE(found != streams_.end() && found->second->live) << "destroyed a stream that does not exist";
  found->second->live = false;
}

FakeStreams::Stream FakeStreams::find(detail::StreamHandle handle, int device) {
  const auto number = std::max(reinterpret_cast<std::uintptr_t>(handle), kLegacyHandle);
  const Lock lock(mutex_);
  if (detail::is_default_stream(handle)) {
    const bool legacy = number == kLegacyHandle;
    Stream& stream = streams_[{number, device, legacy ? std::thread::id() : std::this_thread::get_id()}];
    if (stream == nullptr) {
      stream = std::make_shared<Queue>(Queue{.device = device, .blocking = true, .legacy = legacy});
    }
    return stream;
  }
  const auto found = streams_.find({number, 0, {}});
  if (found == streams_.end() || !found->second->live) {
    ADD_FAILURE() << "used a stream that was destroyed, or lost in a reset";
    throw refusal(Status::invalid_value, "no such stream");
  }
  return found->second;
}

std::vector<FakeStreams::Mark> FakeStreams::earlier_work(const Stream& stream) const {
  std::vector<Mark> marks;
  for (const Stream& other :
       streams_where([&](const Queue& it) { return has_work(it) && stream->follows(it); })) {
    marks.push_back(end_of(other));
  }
  return marks;
}

void FakeStreams::queue(const Stream& stream, Operation operation, std::vector<Mark> after) {
  const Lock lock(mutex_);
  if (stream->capture) {
    stream->capture->push_back(std::move(operation));
    return;
  }
  const std::vector<Mark> implicit = earlier_work(stream);
  after.insert(after.end(), implicit.begin(), implicit.end());
  stream->entries.push_back({std::move(operation), std::move(after)});
  changed_.notify_all();
}

FakeStreams::Mark FakeStreams::mark(const Stream& stream, std::function<void()> on_reaching) {
  queue(stream, {std::move(on_reaching)});
  const Lock lock(mutex_);
  return end_of(stream);
}

bool FakeStreams::has_reached(const Mark& mark) {
  Lock lock(mutex_);
  if (mode_ == Mode::deferred && !is_reached(mark)) {
    step(lock, mark.stream);
  }
  return is_reached(mark);
}

void FakeStreams::wait_for(const Mark& mark) {
  Lock lock(mutex_);
  wait(lock, mark);
}

void FakeStreams::let_time_pass() {
  for (Lock lock(mutex_); mode_ == Mode::deferred && step_any(lock);) {
  }
}

int FakeStreams::device_of(const Stream& stream) { return stream->device; }

std::uint64_t FakeStreams::id_of(const Stream& stream) { return stream->id; }

bool FakeStreams::step(Lock& lock, const Stream& stream) {  // NOLINT(misc-no-recursion)
  if (stream->running || !has_work(*stream)) {
    return false;
  }
  if (operations_to_crash_ == 0U) {
    drop_work(lock, stream);
    return true;
  }
  const Queue::Entry& next = stream->entries.front();
  if (const auto awaited = std::ranges::find_if_not(next.after, is_reached); awaited != next.after.end()) {
    return step(lock, Stream(awaited->stream));
  }
  if (next.operation.ready && !next.operation.ready()) {
    return false;
  }
  if (operations_to_crash_) {
    --*operations_to_crash_;
  }
  // Outside the lock, which would hide races from ThreadSanitizer.
  stream->running = true;
  lock.unlock();
  next.operation.run();
  lock.lock();
  stream->running = false;
  stream->entries.pop_front();
  ++stream->done;
  changed_.notify_all();
  return true;
}

bool FakeStreams::step_any(Lock& lock) {
  std::vector<Stream> busy = streams_where(has_work);
  std::ranges::shuffle(busy, random_);
  return std::ranges::any_of(busy, [&](const Stream& stream) { return step(lock, stream); });
}

void FakeStreams::schedule() {
  for (Lock lock(mutex_); mode_ == Mode::threaded;) {
    if (streams_where(has_work).empty()) {
      changed_.wait(lock);
    } else if (random_() % 16 == 0 || !step_any(lock)) {
      changed_.wait_for(lock, kPoll);
    }
  }
}

void FakeStreams::wait(Lock& lock, const Mark& mark) {
  while (!is_reached(mark)) {
    if (mode_ == Mode::threaded) {
      changed_.wait(lock);
    } else if (!step(lock, mark.stream) && !step_any(lock)) {  // A held stream may need any other's work.
      changed_.wait_for(lock, kPoll);
    }
  }
}

bool FakeStreams::is_idle(const Stream& stream) {
  Lock lock(mutex_);
  if (const std::vector<Mark> work = earlier_work(stream); mode_ == Mode::deferred && !work.empty()) {
    step(lock, work.front().stream);
  }
  return earlier_work(stream).empty();
}

void FakeStreams::synchronize(const Stream& stream) {
  Lock lock(mutex_);
  for (const Mark& mark : stream->legacy ? earlier_work(stream) : std::vector{end_of(stream)}) {
    wait(lock, mark);
  }
}

void FakeStreams::synchronize_device(int device) {
  Lock lock(mutex_);
  for (const Stream& stream : streams_where([&](const Queue& it) { return it.device == device; })) {
    wait(lock, end_of(stream));
  }
}

void FakeStreams::drop_work(Lock& lock, const Stream& stream) {
  changed_.wait(lock, [&] { return !stream->running; });
  stream->done += std::exchange(stream->entries, {}).size();
  changed_.notify_all();
}

void FakeStreams::begin_capture(const Stream& stream) {
  const Lock lock(mutex_);
  stream->capture.emplace();
}

Graph FakeStreams::end_capture(const Stream& stream) {
  const Lock lock(mutex_);
  return std::exchange(stream->capture, std::nullopt).value_or(Graph{});
}

bool FakeStreams::is_capturing(const Stream& stream) {
  const Lock lock(mutex_);
  return stream->capture || (stream->legacy && !streams_where([&](const Queue& it) {
                                                  return it.capture && stream->follows(it);
                                                }).empty());
}

bool FakeStreams::is_any_capturing() {
  const Lock lock(mutex_);
  return !streams_where([](const Queue& it) { return it.capture.has_value(); }).empty();
}

void FakeStreams::crash_after(std::size_t operations) {
  const Lock lock(mutex_);
  operations_to_crash_ = operations;
}

bool FakeStreams::has_crashed() {
  const Lock lock(mutex_);
  return operations_to_crash_ == 0U;
}

void FakeStreams::reset(int device) {
  Lock lock(mutex_);
  for (const Stream& stream : streams_where([&](const Queue& it) { return it.device == device; })) {
    drop_work(lock, stream);
  }
  std::erase_if(streams_, [&](const auto& entry) { return entry.second->device == device; });
  operations_to_crash_.reset();
}

std::size_t FakeStreams::live_streams() {
  const Lock lock(mutex_);
  return streams_where([](const Queue& it) { return it.live; }).size();
}

std::size_t FakeStreams::queued_operations() {
  const Lock lock(mutex_);
  std::size_t count = 0;
  for (const Stream& stream : streams_where(has_work)) {
    count += stream->entries.size();
  }
  return count;
}

}  // namespace xferplan::test
