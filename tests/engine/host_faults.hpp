#pragma once

#include <atomic>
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

/// How a file system differs from the one that holds the tests' files.
struct FileSystem {
  std::size_t stated_alignment = 0;  ///< What statx says that O_DIRECT needs, or 0 if it says nothing.
  std::size_t needed_alignment = 1;  ///< Other direct reads and writes fail with EINVAL.
  bool refuses_nowait = false;       ///< As overlayfs does.
  bool hides_cache = false;          ///< mincore calls every page resident, as for another user's file.
  bool slow = false;                 ///< Each pread and pwrite takes 20 ms.
};

/// Makes every file behave so while it lives.
class OnFileSystem {
 public:
  explicit OnFileSystem(const FileSystem& wanted);
  ~OnFileSystem();
  OnFileSystem(const OnFileSystem&) = delete;
  OnFileSystem& operator=(const OnFileSystem&) = delete;

  const FileSystem behaviour;
  std::atomic<std::size_t> direct_calls{0};  ///< Those that were accepted.
  std::atomic<std::size_t> refused_calls{0};
};

/// What mmap has given, less what munmap has taken.
[[nodiscard]] std::size_t mapped_bytes();
/// On this thread.
[[nodiscard]] std::size_t store_fences();

}  // namespace xferplan::test
