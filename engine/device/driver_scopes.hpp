#pragma once

#include <cstddef>
#include <exception>
#include <xferplan/error.hpp>

#include "base/finally.hpp"
#include "engine/device/driver.hpp"

namespace xferplan::detail {

/// Waits for the stream's earlier work. `what` cannot be recorded in a graph, so it throws Error under
/// capture.
inline void await_uncaptured(Driver& driver, StreamHandle stream, const char* what) {
  if (driver.is_capturing(stream)) {
    throw Error(ErrorCode::invalid_argument,
                std::string("the stream is being captured, and a graph cannot hold ") + what +
                    "; make it outside the capture");
  }
  driver.await_turn(stream);
}

/// Makes a device's primary context current, and relaxes the capture mode so that calls are legal while
/// another thread captures a graph.
class DeviceScope : Immovable {
 public:
  DeviceScope(Driver& driver, int device)
      : driver_(driver), entered_(driver.enter(device)), capture_mode_(driver.relax_capture_mode()) {}
  ~DeviceScope() {
    driver_.restore_capture_mode(capture_mode_);
    if (entered_.switched) {
      driver_.leave();
    }
  }

  [[nodiscard]] std::uint64_t context_id() const { return entered_.context_id; }

  /// Whether the handle names another stream inside the scope than outside, as a default stream's does once
  /// the context has changed.
  [[nodiscard]] bool renames(StreamHandle stream) const {
    return entered_.switched && is_default_stream(stream);
  }

  /// Work in the scope must follow both streams that a renamed handle refers to. This waits for the one
  /// inside the scope. Throws Error.
  void await_renamed(StreamHandle stream) const {
    if (renames(stream)) {
      await_uncaptured(driver_, stream, "a copy from another GPU's context");
    }
  }

 private:
  Driver& driver_;
  Driver::Entered entered_;
  int capture_mode_;
};

/// Retries a failed wait once before it throws, because the GPU may still be using the caller's memory.
template <typename Wait>
void wait_out(Wait wait) {
  try {
    wait();
  } catch (const std::exception&) {
    try {
      wait();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first error is the one to report.
    }
    throw;
  }
}

/// Whether it returns or throws, the stream has finished with the caller's memory.
inline void finish(Driver& driver, StreamHandle stream) {
  wait_out([&] { driver.synchronize(stream); });
}

/// Waits for a stream on a path that has an error to report already, or nobody to report one to.
inline void drain(Driver& driver, StreamHandle stream) noexcept {
  try {
    finish(driver, stream);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed stream runs nothing more.
  }
}

/// Queues work and waits for it, also if queuing fails half-way.
template <typename Queue>
void queue_to_the_end(Driver& driver, StreamHandle stream, Queue queue) {
  try {
    queue();
  } catch (...) {
    drain(driver, stream);
    throw;
  }
  finish(driver, stream);
}

class RangeScope : Immovable {
 public:
  RangeScope(Driver& driver, const char* name) : driver_(driver) { driver.begin_range(name); }
  ~RangeScope() { driver_.end_range(); }

 private:
  Driver& driver_;
};

class DeviceBuffer : Immovable {
 public:
  DeviceBuffer(Driver& driver, std::size_t bytes)
      : driver_(driver), data_(static_cast<std::byte*>(driver.allocate(bytes))) {}
  ~DeviceBuffer() { driver_.free(data_); }

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  Driver& driver_;
  std::byte* data_;
};

class OwnedStream : Immovable {
 public:
  explicit OwnedStream(Driver& driver) : driver_(driver), handle_(driver.create_stream()) {}
  ~OwnedStream() { driver_.destroy_stream(handle_); }

  [[nodiscard]] StreamHandle handle() const { return handle_; }

 private:
  Driver& driver_;
  StreamHandle handle_;
};

}  // namespace xferplan::detail
