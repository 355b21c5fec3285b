#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>
#include <xferplan/error.hpp>
#include <xferplan/plan.hpp>

#include "engine/device/driver_scopes.hpp"
#include "tests/support/fake_memory.hpp"
#include "tests/support/fake_streams.hpp"

namespace xferplan::test {

/// The driver's calls that can fail.
enum class Call : std::uint8_t {
  current_device,
  describe,
  locate,
  in_primary_context,
  enter,
  allocate,
  pin,
  create_stream,
  is_capturing,
  is_idle,
  synchronize,
  copy,
  queue_copy,
  queue_flags,
  map,
  describe_stream,
  record,
  query_event,
  load_kernels,
  queue_kernel,
};

/// Which calls are to fail. A failed call does nothing, but a wait that fails for good has waited first.
struct Failure {
  std::optional<Call> call = std::nullopt;  ///< By default, calls of every kind count.
  std::size_t after = 0;                    ///< How many succeed first.
  bool once = false;
};

/// What system_driver() returns in tests: GPUs that move real bytes. It behaves as badly as CUDA's contract
/// allows, and it fails the running test when it is misused. Take a FakeGpus to use it.
class FakeDriver final : public detail::Driver {
 public:
  static constexpr int kDevices = 2;

  int device_count() override { return visible_devices_; }
  int current_device() override;
  detail::GpuInfo describe(int device) override;
  detail::Allocation locate(const void* address) override;
  bool in_primary_context(const detail::Allocation& allocation) override;
  Entered enter(int device) override;
  void leave() noexcept override;
  int relax_capture_mode() noexcept override;
  void restore_capture_mode(int mode) noexcept override;
  void* allocate(std::size_t bytes) override;
  void free(void* device_memory) noexcept override;
  detail::DeviceAddress pin(const void* memory, std::size_t bytes, bool read_only) override;
  void unpin(const void* memory) noexcept override;
  detail::StreamHandle create_stream() override;
  detail::StreamHandle create_urgent_stream() override { return create_stream(); }
  void destroy_stream(detail::StreamHandle stream) noexcept override;
  bool is_capturing(detail::StreamHandle stream) override;
  bool is_idle(detail::StreamHandle stream) override;
  void synchronize(detail::StreamHandle stream) override;
  void await_turn(detail::StreamHandle stream) override;
  bool has_turn(detail::StreamHandle stream) override { return is_idle(stream); }
  void copy(void* dst, const void* src, std::size_t bytes, detail::StreamHandle default_stream) override;
  void queue_copy(void* dst, const void* src, std::size_t bytes, detail::StreamHandle stream) override;
  void queue_flags(std::optional<detail::FlagValue> signal, std::optional<detail::FlagValue> gate,
                   detail::StreamHandle stream) override;
  [[nodiscard]] const detail::Capabilities& capabilities() const override { return capabilities_; }
  detail::DeviceAddress map(const void* pinned) override;
  bool is_write_combined(const void* pinned) override;
  bool owns(detail::StreamHandle stream) override;
  std::uint64_t stream_id(detail::StreamHandle stream) override;
  bool is_sound(std::uint64_t context_id) noexcept override;
  std::unique_ptr<detail::Event> record(detail::StreamHandle stream, bool timed) override;
  std::unique_ptr<detail::Event> record_now(detail::StreamHandle stream) override;
  void copy_box(const detail::Box& box) override;
  void queue_box(const detail::Box& box, detail::StreamHandle stream) override;
  void queue_peer_box(const detail::Box& box, detail::Peers peers, detail::StreamHandle stream) override;
  void queue_batch(std::span<const Copy> copies, detail::StreamHandle stream) override;
  void load_kernels() override;
  void queue_kernel(const detail::StridedJob& job, detail::StreamHandle stream) override;
  void queue_kernel(const detail::BatchJob& job, detail::StreamHandle stream) override;
  void queue_polling(const detail::PollingJob& polling, const detail::StridedJob& job,
                     detail::StreamHandle stream) override;
  void queue_polling(const detail::PollingJob& polling, const detail::BatchJob& job,
                     detail::StreamHandle stream) override;
  detail::Clock::time_point now() noexcept override;
  void begin_range(const char* name) noexcept override;
  void end_range() noexcept override;

  // What an application could do. None of it counts as a call or fails.

  [[nodiscard]] static int device_now();
  static void set_device(int device);
  void reset_device(int device);
  /// Device or managed memory on the current GPU, in its primary context or in another.
  [[nodiscard]] void* allocate_in(detail::Space space, std::size_t bytes, bool primary = true);
  /// The stream that the handle names on this thread, for streams().
  [[nodiscard]] FakeStreams::Stream stream_of(detail::StreamHandle stream);
  [[nodiscard]] FakeStreams& streams() { return streams_; }
  [[nodiscard]] FakeMemory& memory() { return memory_; }

  // What a test controls and observes.

  /// Resets every GPU, and forgets failures, counts and descriptions.
  void restart(Mode mode, unsigned seed);
  /// What describe() answers. Change it before threads use the driver.
  [[nodiscard]] detail::GpuInfo& gpu(int device) { return gpus_.at(static_cast<std::size_t>(device)); }
  /// Makes system_driver() throw no_driver or no_device.
  void go_missing(ErrorCode code) { missing_ = code; }
  void throw_if_missing() const;
  /// Makes all pinned memory count as write-combined.
  void combine_writes() { write_combined_ = true; }
  /// Makes a pinned address in the batch call fail the test.
  void act_as_wsl2() { capabilities_.batches_registered_memory = false; }
  /// Leaves one GPU. Context::shared() counts them once, so it is called first.
  void hide_other_gpus();
  /// Lets only so many blocks of each polling kernel start, as other kernels would. The rest start once it is
  /// raised.
  void set_free_blocks(std::size_t blocks) { free_blocks_ = blocks; }
  /// Has polling kernels run out of patience after so many polls. Otherwise they never do, as tests may be
  /// slow.
  void set_patience(std::uint32_t polls) { patience_ = polls; }
  /// Has now() advance by this much in each such call. Otherwise it stands still.
  void slow_down(Call call, detail::Clock::duration each);
  /// The same for each copy by this route.
  void slow_down(Route route, detail::Clock::duration each);
  /// The same for each transfer, when its stream gets to it.
  void slow_down_transfers(detail::Clock::duration each) { transfer_ticks_ = each.count(); }
  /// Runs `action` at the start of the next such call, which it thereby holds up.
  void before_next(Call call, std::function<void()> action);
  void fail(const Failure& failure);
  /// Ends the failure, and returns how many calls it failed.
  std::size_t heal();
  [[nodiscard]] std::size_t calls(std::optional<Call> call = std::nullopt);
  /// The NVTX ranges begun, in order, up to a few hundred.
  [[nodiscard]] std::vector<std::string> ranges();
  /// Whether this thread has left every context, capture mode and range that it entered.
  [[nodiscard]] static bool thread_is_restored();

 private:
  /// Every call that can fail starts here.
  void admit(Call call);
  /// Every wait starts here. One that keeps failing still waits, or no caller could know that its memory is
  /// free.
  void admit_wait(Call call, const std::function<void()>& wait);
  void throw_if_crashed();
  void forbid_beside_capture();
  [[nodiscard]] FakeStreams::Stream uncaptured(detail::StreamHandle stream);
  /// The GPUs have no peer access.
  void refuse_without_peer_call(const void* dst, const void* src);
  /// Queues the copies as one operation. True if any still has to read or write host memory. CUDA classifies
  /// all rows of a box by the memory in which the first starts.
  bool start_copies(std::vector<Copy> copies, const FakeStreams::Stream& stream, bool are_rows = true);
  void copy_now(const std::vector<Copy>& copies, detail::StreamHandle default_stream);
  template <typename Job>
  void launch(const Job& job, detail::StreamHandle stream);

  template <typename Job>
  void launch_polling(const detail::PollingJob& polling, const Job& job, detail::StreamHandle stream);
  void check_launch(detail::StreamHandle stream);
  /// A host that waits for a polling kernel only looks at the clock, so that is when such kernels run.
  void run_polling_kernels();

  class FakeEvent;
  class PollingKernel;

  FakeMemory memory_;
  FakeStreams streams_;
  std::array<detail::GpuInfo, kDevices> gpus_;
  std::array<std::atomic<std::uint64_t>, kDevices> context_ids_{};
  std::atomic<std::uint64_t> last_context_id_{0};
  std::array<std::atomic<std::uint64_t>, kDevices> kernels_loaded_in_{};
  std::array<std::atomic<std::uint64_t>, kDevices> idle_stream_made_in_{};
  std::atomic<std::size_t> free_blocks_{0};
  std::atomic<std::uint32_t> patience_{0};
  /// Workers read the clock, and must hold no lock of the fake's when a test forks.
  std::atomic<detail::Clock::rep> ticks_{0};
  std::atomic<detail::Clock::rep> transfer_ticks_{0};
  std::atomic<bool> has_launched_polling_{false};
  int visible_devices_ = kDevices;
  bool write_combined_ = false;
  detail::Capabilities capabilities_;
  std::optional<ErrorCode> missing_;

  std::mutex mutex_;
  std::map<Call, std::size_t> calls_;
  std::map<Call, detail::Clock::duration> delays_;
  std::map<std::string_view, detail::Clock::duration> range_delays_;
  std::map<Call, std::function<void()>> actions_;
  std::vector<std::weak_ptr<PollingKernel>> polling_kernels_;
  std::optional<Failure> failure_;
  std::size_t failed_calls_ = 0;
  std::vector<std::string> ranges_;
};

/// The one fake driver, fresh for as long as this lives. Contexts and buffers must not outlive it.
class FakeGpus : detail::Immovable {
 public:
  explicit FakeGpus(Mode mode = Mode::deferred, unsigned seed = 1);
  ~FakeGpus();

  FakeDriver& operator*() const { return driver_; }
  FakeDriver* operator->() const { return &driver_; }

 private:
  FakeDriver& driver_;
};

}  // namespace xferplan::test
