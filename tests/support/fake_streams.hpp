#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <thread>
#include <tuple>
#include <vector>

#include "engine/device/driver.hpp"
#include "tests/support/no_faults.hpp"

namespace xferplan::test {

enum class Mode : std::uint8_t {
  deferred,  ///< Work runs as late as is legal, on the thread that waits for it.
  threaded,  ///< A thread of the fake's runs work as it comes, the streams in a seeded random order.
};

/// Anything that a stream can do: a copy, a flag, a kernel, a host function.
struct Operation {
  std::function<void()> run;
  /// Holds the stream until it returns true. It must not block or call the driver.
  std::function<bool()> ready = nullptr;
};

using Graph = std::vector<Operation>;

/// The fake's queues of work, and when they run. Safe from many threads.
class FakeStreams {
 public:
  struct Queue;
  using Stream = std::shared_ptr<Queue>;

  /// A point in a stream, as an event records it.
  struct Mark {
    Stream stream;
    std::uint64_t operations = 0;
  };

  /// Call it with no work queued.
  void set_mode(Mode mode, unsigned seed);

  /// A blocking stream and the legacy stream each wait for the other's earlier work.
  [[nodiscard]] detail::StreamHandle create(int device, bool blocking);
  /// Its queued work still runs.
  void destroy(detail::StreamHandle handle);
  /// A default stream is that of `device`. A dead handle fails the test and throws.
  [[nodiscard]] Stream find(detail::StreamHandle handle, int device);

  /// Under capture it records the operation instead.
  void queue(const Stream& stream, Operation operation, std::vector<Mark> after = {});
  /// `on_reaching` runs when the stream gets there.
  [[nodiscard]] Mark mark(const Stream& stream, std::function<void()> on_reaching = [] {});
  /// In deferred mode, it runs one operation at most.
  [[nodiscard]] bool has_reached(const Mark& mark);
  void wait_for(const Mark& mark);
  /// For a caller that polls something else. In deferred mode, it runs whatever can run.
  void let_time_pass();
  [[nodiscard]] static int device_of(const Stream& stream);
  [[nodiscard]] static std::uint64_t id_of(const Stream& stream);
  /// In deferred mode, it runs one operation at most.
  [[nodiscard]] bool is_idle(const Stream& stream);
  void synchronize(const Stream& stream);
  void synchronize_device(int device);

  void begin_capture(const Stream& stream);
  [[nodiscard]] Graph end_capture(const Stream& stream);
  /// True also for the legacy stream while a blocking stream is being captured.
  [[nodiscard]] bool is_capturing(const Stream& stream);
  [[nodiscard]] bool is_any_capturing();

  /// After so many more operations, no other runs until a reset, as after a kernel's fault.
  void crash_after(std::size_t operations);
  [[nodiscard]] bool has_crashed();
  /// Drops the device's streams and their work.
  void reset(int device);

  /// Those created and not destroyed.
  [[nodiscard]] std::size_t live_streams();
  [[nodiscard]] std::size_t queued_operations();

 private:
  struct Lock : NoFaults, std::unique_lock<std::mutex> {
    using unique_lock::unique_lock;
  };
  /// The handle and, for a default stream, its device and thread.
  using Key = std::tuple<std::uintptr_t, int, std::thread::id>;

  template <typename Predicate>
  [[nodiscard]] std::vector<Stream> streams_where(Predicate predicate) const;
  /// The unfinished work that the stream's next operation would follow.
  [[nodiscard]] std::vector<Mark> earlier_work(const Stream& stream) const;
  /// Runs the stream's next operation, or one that it waits for. False if none can run now.
  bool step(Lock& lock, const Stream& stream);
  bool step_any(Lock& lock);
  void wait(Lock& lock, const Mark& mark);
  void drop_work(Lock& lock, const Stream& stream);
  void schedule();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<Key, Stream> streams_;
  std::uintptr_t last_handle_ = 0x100;
  std::optional<std::size_t> operations_to_crash_;
  Mode mode_ = Mode::deferred;
  std::minstd_rand random_;  // set_mode() seeds it.
  std::thread scheduler_;
};

}  // namespace xferplan::test
