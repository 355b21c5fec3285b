// The file lies in the temporary folder: point TMPDIR at the disk to measure.

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>
#include <xferplan/xferplan.hpp>

#include "benchmarks/buffers.hpp"
#include "engine/device/driver_scopes.hpp"
#include "engine/host/pages.hpp"

namespace xferplan::bench {
namespace {

using detail::kMiB;

constexpr std::size_t kBytes = detail::kGiB;
constexpr Sampling kSampling{.min_rounds = 3};

template <typename Result>
Result check_syscall(Result result) {
  if (result < 0) {
    throw std::system_error(errno, std::generic_category(), "the benchmark's file");
  }
  return result;
}

class Descriptor : detail::Immovable {
 public:
  Descriptor(const std::string& path, int flags)
      : value_(check_syscall(open(path.c_str(), flags | O_CLOEXEC, 0600))) {}
  ~Descriptor() { close(value_); }
  [[nodiscard]] int get() const { return value_; }

 private:
  int value_;
};

/// An unnamed file, which the kernel deletes when it is closed.
class TemporaryFile {
 public:
  [[nodiscard]] int get() const { return descriptor_.get(); }
  [[nodiscard]] std::string path() const { return fmt::format("/proc/self/fd/{}", get()); }
  void evict() const { posix_fadvise(get(), 0, 0, POSIX_FADV_DONTNEED); }

 private:
  Descriptor descriptor_{std::filesystem::temp_directory_path(), O_TMPFILE | O_RDWR};
};

/// Touched, aligned for O_DIRECT, and on huge pages if there are any, which is the best case for the
/// baselines.
std::byte* host_buffer() {
  static const detail::Mapping buffer = [] {
    detail::Mapping memory = detail::Mapping::for_pinning(kBytes, -1);
    std::memset(memory.data(), 0x5a, kBytes);
    return memory;
  }();
  return buffer.data();
}

void check_full_length(ssize_t count) {
  if (std::cmp_not_equal(check_syscall(count), kBytes)) {
    throw std::runtime_error("the benchmark's file was read or written only in part; free some space");
  }
}

const TemporaryFile& source() {
  static const TemporaryFile file;
  static std::once_flag written;
  std::call_once(written, [] {
    check_full_length(pwrite(file.get(), host_buffer(), kBytes, 0));
    check_syscall(fsync(file.get()));
  });
  return file;
}

/// Reads the file and keeps none of it.
void read_and_discard(int flags, unsigned threads, std::size_t piece_bytes) {
  const Descriptor file(source().path(), O_RDONLY | flags);
  std::atomic<std::size_t> next{0};
  std::atomic<ssize_t> total{0};
  std::vector<std::jthread> readers;
  readers.reserve(threads);
  for (unsigned thread = 0; thread < threads; ++thread) {
    readers.emplace_back([&, memory = host_buffer() + thread * piece_bytes] {
      for (std::size_t offset = 0; (offset = next.fetch_add(piece_bytes)) < kBytes;) {
        total += pread(file.get(), memory, piece_bytes, static_cast<off_t>(offset));
      }
    });
  }
  readers.clear();
  check_full_length(total);
}

void read_then_copy() {
  check_full_length(pread(source().get(), host_buffer(), kBytes, 0));
  check(cudaMemcpy(device_memory(kBytes), host_buffer(), kBytes, cudaMemcpyDefault));
}

Method timed(std::string name, std::function<void()> prepare, std::function<void()> action) {
  return {std::move(name), [prepare = std::move(prepare), action = std::move(action)] {
            static_cast<void>(device_memory(kBytes));
            prepare();
            return time_through_sync(action);
          }};
}

Method uncached(std::string name, std::function<void()> action) {
  return timed(std::move(name), [] { source().evict(); }, std::move(action));
}

Method uncached_mapping() {
  return {"mapping", [] {
            source().evict();
            const detail::Mapping mapping = detail::Mapping::of_file(source().get(), kBytes);
            return time_through_sync([&] { plan_and_copy(device_memory(kBytes), mapping.data(), kBytes); });
          }};
}

void report(benchmark::State& state, double seconds, const Plan& plan) {
  state.counters["GB/s"] = static_cast<double>(kBytes) / seconds / 1e9;
  state.SetLabel(to_string(plan));
}

void from_cached(benchmark::State& state) {
  Plan plan;
  read_then_copy();
  const auto ours = [&] { plan = copy_from_file(device_memory(kBytes), source().path(), 0, kBytes); };
  const double seconds =
      compare(state, {timed("xferplan", [] {}, ours), timed("read_and_cuda", [] {}, read_then_copy)}).front();
  report(state, seconds, plan);
}

/// The counter "share_<name>" is that method's speed as a fraction of the fastest read that skips the GPU.
void from_uncached(benchmark::State& state) {
  Plan plan;
  std::vector<Method> methods{
      uncached("path", [&] { plan = copy_from_file(device_memory(kBytes), source().path(), 0, kBytes); }),
      uncached("descriptor", [] { copy_from_file(device_memory(kBytes), source().get(), 0, kBytes); }),
      uncached_mapping()};
  const auto ours = std::ssize(methods);
  methods.insert(methods.end(), {uncached("read", [] { read_and_discard(0, 1, kMiB); }),
                                 uncached("read_16", [] { read_and_discard(0, 16, 4 * kMiB); }),
                                 uncached("direct_4", [] { read_and_discard(O_DIRECT, 4, 16 * kMiB); }),
                                 uncached("direct_32", [] { read_and_discard(O_DIRECT, 32, kMiB); })});
  const std::vector<double> seconds = compare(state, methods, kSampling);
  const double fastest = *std::min_element(seconds.begin() + ours, seconds.end());
  for (std::size_t way = 0; std::cmp_less(way, ours); ++way) {
    state.counters["share_" + methods[way].name] = fastest / seconds[way];
  }
  report(state, seconds.front(), plan);
}

/// Each run writes a new, empty file, and ends when the bytes are in the page cache.
void to_file(benchmark::State& state) {
  std::optional<TemporaryFile> file;
  const auto renew = [&] { file.emplace(); };
  const auto write_with = [&](const Options& options) {
    return copy_to_file(file->get(), 0, device_memory(kBytes), kBytes, {}, options);
  };
  Plan plan;
  const Plan parallel{.route = Route::staged, .chunk_bytes = 4 * kMiB, .slots = 8, .threads = 4};
  const auto copy_then_write = [&] {
    check(cudaMemcpy(host_buffer(), device_memory(kBytes), kBytes, cudaMemcpyDefault));
    check_full_length(pwrite(file->get(), host_buffer(), kBytes, 0));
  };
  const double seconds = compare(state,
                                 {timed("xferplan", renew, [&] { plan = write_with({}); }),
                                  timed("4_threads", renew, [&] { write_with({.plan = parallel}); }),
                                  timed("cuda_and_write", renew, copy_then_write)},
                                 kSampling)
                             .front();
  report(state, seconds, plan);
}

const bool kRegistered = [] {
  add_case("file/up/cached/1GiB", from_cached);
  add_case("file/up/uncached/1GiB", from_uncached);
  add_case("file/down/new/1GiB", to_file);
  return true;
}();

}  // namespace
}  // namespace xferplan::bench
