#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>
#include <xferplan/xferplan.hpp>

#include "base/immovable.hpp"

namespace xferplan::test {

/// How a test's memory is obtained.
enum class Kind : std::uint8_t { pageable, untouched, file_mapped, pinned, managed, device };

/// What cuMemMap has put behind one part of a reserved range.
enum class Part : std::uint8_t { nothing, device, read_only_device, host_for_gpu_alone };

/// Large enough that CUDA lets reservations of this size border each other.
inline constexpr std::size_t kPartBytes = std::size_t{32} << 20;

/// What an application does with CUDA, beside calling the library. Safe from many threads.
class Backend : detail::Immovable {
 public:
  virtual ~Backend() = default;

  /// A profile under which large pageable copies are staged.
  [[nodiscard]] virtual Profile profile() = 0;

  /// Pinned, managed or device memory.
  [[nodiscard]] virtual std::shared_ptr<std::byte> allocate(Kind kind, std::size_t bytes) = 0;
  /// Adjacent parts of kPartBytes, in one reservation or in one each.
  [[nodiscard]] virtual std::shared_ptr<std::byte> map_parts(const std::vector<Part>& parts,
                                                             bool reserved_apart) = 0;
  [[nodiscard]] virtual bool is_pinned(const void* memory) = 0;
  /// To or from device memory. It is complete on return and waits for no stream, so it sees what a copy has
  /// left unfinished.
  virtual void copy(void* dst, const void* src, std::size_t bytes) = 0;

  [[nodiscard]] virtual std::shared_ptr<CUstream_st> create_stream(bool blocking) = 0;
  virtual void synchronize(Stream stream) = 0;
  /// Holds the stream for some milliseconds, then fills host or device memory.
  virtual void queue_slow_fill(void* memory, std::byte value, std::size_t bytes, Stream stream) = 0;
  /// Blocks the stream until the returned function is called. That returns false if the hold had timed out,
  /// as it does after some seconds. Free no CUDA memory meanwhile: that waits for every stream. For one
  /// thread.
  [[nodiscard]] virtual std::function<bool()> hold(Stream stream) = 0;
  /// Captures what `work` queues in the stream. The result launches the graph there and waits for it.
  [[nodiscard]] virtual std::function<void()> capture(Stream stream, const std::function<void()>& work) = 0;
};

// Each test program defines these two.

[[nodiscard]] std::vector<std::string> backend_names();
/// Null if it needs a GPU and there is none.
[[nodiscard]] std::unique_ptr<Backend> open_backend(const std::string& name);

}  // namespace xferplan::test
