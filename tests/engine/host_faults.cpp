#include "tests/engine/host_faults.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <new>
#include <system_error>
#include <thread>

#include "tests/support/spared.hpp"

namespace xferplan::test {
namespace {

// Relaxed throughout, since ordering here would hide races from ThreadSanitizer.
constexpr auto kRelaxed = std::memory_order_relaxed;

std::atomic<HostFault> failing{HostFault::none};
std::atomic<std::ptrdiff_t> calls_to_go{0};
std::atomic<bool> only_once{false};
std::atomic<std::size_t> failed_calls{0};
std::atomic<std::size_t> mapped{0};
thread_local std::size_t fences = 0;

bool strikes(HostFault fault) {
  if (failing.load(kRelaxed) != fault || Spared::is_this_thread()) {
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

/// Signals take turns: one interrupts a call, and the next cuts it short.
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

}  // namespace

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
  return interruptible(bytes, [&](std::size_t some) { return real_pread(file, memory, some, offset); });
}

WRAP(ssize_t, pwrite, "pwrite", (int file, const void* memory, std::size_t bytes, off_t offset)) {
  return interruptible(bytes, [&](std::size_t some) { return real_pwrite(file, memory, some, offset); });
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
