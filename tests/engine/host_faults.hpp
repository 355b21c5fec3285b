#pragma once

#include <cstddef>
#include <cstdint>

// The test program is linked with --wrap for the calls below, so they can fail in the library's own code.

namespace xferplan::test {

enum class HostFault : std::uint8_t {
  none,
  allocation,    ///< operator new and mmap.
  thread,        ///< A std::thread's start.
  file,          ///< open, fstat, fsync, close, and every read and write.
  signal,        ///< Those that a signal can interrupt give EINTR, or move only half.
  descheduling,  ///< Any thread but the main one loses its CPU for a while as it reads the clock.
};

/// Lets so many calls of that kind succeed, on any thread, and then fails one or all.
void fail_on_host(HostFault fault, std::size_t after, bool once);
/// Ends the failure, and returns how many calls it failed.
std::size_t heal_host();

/// What mmap has given, less what munmap has taken.
[[nodiscard]] std::size_t mapped_bytes();
/// On this thread.
[[nodiscard]] std::size_t store_fences();

}  // namespace xferplan::test
