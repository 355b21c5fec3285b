#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

struct CUstream_st;

namespace xferplan::detail {

using StreamHandle = CUstream_st*;
/// An address as a GPU sees it.
using DeviceAddress = std::uintptr_t;

struct GpuInfo {
  std::string model;
  std::string pci_bus_id;
  std::string driver;
  int numa_node = -1;
  /// Integrated, or using the host's page tables: there, staging is unlikely to gain.
  bool shares_host_memory = false;
};

enum class Space : std::uint8_t { unregistered, pinned, device, managed };

/// What CUDA knows of one address. Only `space` is set for unregistered memory.
struct Allocation {
  Space space = Space::unregistered;
  int device = 0;
  const void* context = nullptr;  ///< Null for memory that belongs to no one context.
  std::uintptr_t base = 0;
  std::size_t bytes = 0;
};

/// A 32-bit word in pinned memory, and a value for it.
struct FlagValue {
  DeviceAddress address = 0;
  std::uint32_t value = 0;
};

/// All that the engine needs of CUDA. Calls act in the thread's current context, are safe from many
/// threads, and throw Error unless noexcept. Workers never use it.
class Driver {
 public:
  Driver() = default;
  virtual ~Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  Driver(Driver&&) = delete;
  Driver& operator=(Driver&&) = delete;

  [[nodiscard]] virtual int device_count() = 0;
  [[nodiscard]] virtual int current_device() = 0;
  [[nodiscard]] virtual GpuInfo describe(int device) = 0;
  [[nodiscard]] virtual Allocation locate(const void* address) = 0;
  /// Whether work in its device's primary context can reach the allocation.
  [[nodiscard]] virtual bool in_primary_context(const Allocation& allocation) = 0;

  struct Entered {
    std::uint64_t context_id = 0;  ///< Changes when the device is reset.
    bool switched = false;         ///< Another context was current, or none: leave() must follow.
  };
  /// Makes the device's primary context current.
  [[nodiscard]] virtual Entered enter(int device) = 0;
  virtual void leave() noexcept = 0;
  /// Lets this thread allocate while another captures a graph. Returns the mode to restore.
  [[nodiscard]] virtual int relax_capture_mode() noexcept = 0;
  virtual void restore_capture_mode(int mode) noexcept = 0;

  [[nodiscard]] virtual void* allocate(std::size_t bytes) = 0;
  virtual void free(void* device_memory) noexcept = 0;
  /// Registers host memory for every context.
  virtual DeviceAddress pin(const void* memory, std::size_t bytes, bool read_only) = 0;
  virtual void unpin(const void* memory) noexcept = 0;

  /// A non-blocking stream.
  [[nodiscard]] virtual StreamHandle create_stream() = 0;
  virtual void destroy_stream(StreamHandle stream) noexcept = 0;
  /// True also for the legacy stream while a blocking stream is being captured.
  [[nodiscard]] virtual bool is_capturing(StreamHandle stream) = 0;
  [[nodiscard]] virtual bool is_idle(StreamHandle stream) = 0;
  virtual void synchronize(StreamHandle stream) = 0;
  /// Waits for all that the stream's next operation would wait for. A synchronize does not: a blocking
  /// stream that is empty is done, whatever the legacy stream holds.
  virtual void await_turn(StreamHandle stream) = 0;

  /// cudaMemcpy, in the legacy or the per-thread stream.
  virtual void copy(void* dst, const void* src, std::size_t bytes, StreamHandle default_stream) = 0;
  virtual void queue_copy(void* dst, const void* src, std::size_t bytes, StreamHandle stream) = 0;
  /// Writes `signal` after the stream's earlier work, then holds the stream until `gate` reaches its value.
  virtual void queue_flags(std::optional<FlagValue> signal, std::optional<FlagValue> gate,
                           StreamHandle stream) = 0;

  /// An NVTX range on this thread.
  virtual void begin_range(const char* name) noexcept = 0;
  virtual void end_range() noexcept = 0;
};

/// The one driver, never destroyed. Throws Error: no_driver or no_device.
[[nodiscard]] Driver& system_driver();

/// cudaStreamLegacy or cudaStreamPerThread.
inline bool is_default_stream(StreamHandle stream) { return reinterpret_cast<std::uintptr_t>(stream) <= 2; }

}  // namespace xferplan::detail
