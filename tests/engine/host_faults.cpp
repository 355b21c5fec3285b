#include "tests/engine/host_faults.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <new>
#include <system_error>
#include <thread>

#include "tests/support/no_faults.hpp"

namespace xferplan::test {
namespace {

// Relaxed throughout, since ordering here would hide races from ThreadSanitizer.
constexpr auto kRelaxed = std::memory_order_relaxed;

std::atomic<HostFault> failing{HostFault::none};
std::atomic<std::ptrdiff_t> calls_to_go{0};
std::atomic<bool> only_once{false};
std::atomic<std::size_t> failed_calls{0};
std::atomic<std::size_t> mapped{0};
std::atomic<OnFileSystem*> file_system{nullptr};
thread_local std::size_t fences = 0;

bool strikes(HostFault fault) {
  if (failing.load(kRelaxed) != fault || NoFaults::is_this_thread()) {
    return false;
  }
  const std::ptrdiff_t to_go = calls_to_go.fetch_sub(1, kRelaxed);
  const bool due = to_go == 0 || (to_go < 0 && !only_once.load(kRelaxed));
  failed_calls.fetch_add(due ? 1 : 0, kRelaxed);
  return due;
}

int fail_with(int error) {
  errno = error;
  return -1;
}

/// Signals alternate: one makes a call fail with EINTR, and the next makes it move only half.
template <typename Call>
auto interruptible(std::size_t bytes, Call call) -> decltype(call(bytes)) {
  if (strikes(HostFault::file)) {
    return fail_with(EIO);
  }
  if (strikes(HostFault::signal)) {
    return failed_calls.load(kRelaxed) % 2 == 1 ? fail_with(EINTR) : call((bytes + 1) / 2);
  }
  return call(bytes);
}

/// Whether the file system takes this pread or pwrite.
bool accepts(int file, std::size_t bytes, off_t offset) {
  OnFileSystem* const on = file_system.load(kRelaxed);
  if (on == nullptr) {
    return true;
  }
  if (on->behaviour.slow) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  if ((fcntl(file, F_GETFL) & O_DIRECT) == 0) {
    return true;
  }
  const std::size_t alignment = on->behaviour.needed_alignment;
  const bool aligned = bytes % alignment == 0 && static_cast<std::size_t>(offset) % alignment == 0;
  (aligned ? on->direct_calls : on->refused_calls).fetch_add(1, kRelaxed);
  return aligned;
}

bool file_system_has(bool FileSystem::* trait) {
  const OnFileSystem* const on = file_system.load(kRelaxed);
  return on != nullptr && on->behaviour.*trait;
}

}  // namespace

OnFileSystem::OnFileSystem(const FileSystem& wanted) : behaviour(wanted) { file_system = this; }

OnFileSystem::~OnFileSystem() { file_system = nullptr; }

void fail_on_host(HostFault fault, std::size_t after, bool once) {
  calls_to_go = static_cast<std::ptrdiff_t>(after);
  only_once = once;
  failing = fault;
}

std::size_t heal_host() {
  failing = HostFault::none;
  return failed_calls.exchange(0);
}

std::size_t mapped_bytes() { return mapped; }

std::size_t store_fences() { return fences; }

// Declares real_NAME, and starts the definition of what the linker puts in the symbol's place.
// NOLINTBEGIN(bugprone-macro-parentheses, misc-use-internal-linkage)
#define WRAP(Result, name, symbol, parameters)            \
  Result real_##name parameters asm("__real_" symbol);    \
  Result wrapped_##name parameters asm("__wrap_" symbol); \
  Result wrapped_##name parameters

WRAP(void*, new, "_Znwm", (std::size_t bytes)) {
  return strikes(HostFault::allocation) ? throw std::bad_alloc() : real_new(bytes);
}

WRAP(void*, aligned_new, "_ZnwmSt11align_val_t", (std::size_t bytes, std::align_val_t alignment)) {
  return strikes(HostFault::allocation) ? throw std::bad_alloc() : real_aligned_new(bytes, alignment);
}

WRAP(void*, mmap, "mmap", (void* at, std::size_t bytes, int access, int flags, int file, off_t offset)) {
  if (strikes(HostFault::allocation)) {
    errno = ENOMEM;
    return MAP_FAILED;
  }
  void* memory = real_mmap(at, bytes, access, flags, file, offset);
  mapped.fetch_add(memory != MAP_FAILED && (flags & MAP_FIXED) == 0 ? bytes : 0, kRelaxed);
  return memory;
}

WRAP(int, munmap, "munmap", (void* at, std::size_t bytes)) {
  mapped.fetch_sub(bytes, kRelaxed);
  return real_munmap(at, bytes);
}

WRAP(void, start_thread,
     "_ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE",
     (void* thread, void* state, void (*depend)())) {
  if (strikes(HostFault::thread)) {
    throw std::system_error(EAGAIN, std::generic_category());
  }
  real_start_thread(thread, state, depend);
}

WRAP(int, open, "open", (const char* path, int flags, mode_t mode)) {
  return interruptible(0, [&](std::size_t) { return real_open(path, flags, mode); });
}

WRAP(int, fsync, "fsync", (int file)) {
  return interruptible(0, [&](std::size_t) { return real_fsync(file); });
}

WRAP(ssize_t, read, "read", (int file, void* memory, std::size_t bytes)) {
  return interruptible(bytes, [&](std::size_t some) { return real_read(file, memory, some); });
}

WRAP(ssize_t, write, "write", (int file, const void* memory, std::size_t bytes)) {
  return interruptible(bytes, [&](std::size_t some) { return real_write(file, memory, some); });
}

WRAP(ssize_t, pread, "pread", (int file, void* memory, std::size_t bytes, off_t offset)) {
  if (!accepts(file, bytes, offset)) {
    return fail_with(EINVAL);
  }
  return interruptible(bytes, [&](std::size_t some) { return real_pread(file, memory, some, offset); });
}

WRAP(ssize_t, pwrite, "pwrite", (int file, const void* memory, std::size_t bytes, off_t offset)) {
  if (!accepts(file, bytes, offset)) {
    return fail_with(EINVAL);
  }
  return interruptible(bytes, [&](std::size_t some) { return real_pwrite(file, memory, some, offset); });
}

WRAP(ssize_t, preadv2, "preadv2", (int file, const iovec* parts, int count, off_t offset, int flags)) {
  return (flags & RWF_NOWAIT) != 0 && file_system_has(&FileSystem::refuses_nowait)
             ? fail_with(EOPNOTSUPP)
             : real_preadv2(file, parts, count, offset, flags);
}

WRAP(int, mincore, "mincore", (void* at, std::size_t bytes, unsigned char* resident)) {
  if (file_system_has(&FileSystem::hides_cache)) {
    std::fill_n(resident, (bytes - 1) / static_cast<std::size_t>(getpagesize()) + 1, 1);
    return 0;
  }
  return real_mincore(at, bytes, resident);
}

WRAP(int, statx, "statx", (int folder, const char* path, int flags, unsigned mask, struct statx* status)) {
  const int result = real_statx(folder, path, flags, mask, status);
#ifdef STATX_DIOALIGN
  if (const OnFileSystem* const on = file_system.load(kRelaxed); on != nullptr) {
    status->stx_dio_offset_align = static_cast<std::uint32_t>(on->behaviour.stated_alignment);
    status->stx_mask &= ~STATX_DIOALIGN;
    status->stx_mask |= on->behaviour.stated_alignment != 0 ? STATX_DIOALIGN : 0;
  }
#endif
  return result;
}

WRAP(int, fstat, "fstat", (int file, struct stat* status)) {
  return strikes(HostFault::file) ? fail_with(EIO) : real_fstat(file, status);
}

WRAP(int, close, "close", (int file)) {
  const int result = real_close(file);  // Linux frees the descriptor whatever it reports.
  return strikes(HostFault::file) ? fail_with(EIO) : result;
}

WRAP(std::chrono::steady_clock::time_point, now, "_ZNSt6chrono3_V212steady_clock3nowEv", ()) {
  if (strikes(HostFault::descheduling) && gettid() != getpid()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return real_now();
}

WRAP(void, fence, "_ZN8xferplan6detail22fence_streaming_storesEv", ()) {
  ++fences;
  real_fence();
}
// NOLINTEND(bugprone-macro-parentheses, misc-use-internal-linkage)

}  // namespace xferplan::test
