#include <xferplan/files.hpp>

#include "base/log.hpp"
#include "base/quiet_signals.hpp"
#include "engine/copies/file.hpp"
#include "engine/copies/file_plan.hpp"
#include "engine/exec/engine.hpp"
#include "engine/staging/blocking_run.hpp"

namespace xferplan {
namespace {

using namespace detail;  // NOLINT(google-build-using-namespace)

/// Throws Error unless the range lies in one allocation of device or managed memory.
Endpoints examine(const void* memory, const FileRange& range) {
  const bool up = range.direction == Direction::up;
  const char* what = up ? "the destination" : "the source";
  check_range(memory, range.bytes, what);
  const Allocation allocation =
      locate_range(system_driver(), {memory, range.bytes, up ? Side::dst : Side::src});
  const Endpoints ends = up ? Endpoints::between(allocation, {}) : Endpoints::between({}, allocation);
  if (ends.direction == Direction::host) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("{} is host memory; pass device memory, or use pread and pwrite", what));
  }
  return ends;
}

/// One copy between a file and device memory.
class FileExecutor {
 public:
  /// Refuses what it can before a file is created.
  FileExecutor(const void* memory, const FileRange& range, StreamHandle stream, const Options& options,
               ProgressReporter& reporter)
      : memory_(static_cast<std::byte*>(const_cast<void*>(memory))),
        range_(range),
        stream_(stream),
        options_(options),
        reporter_(reporter),
        ends_(examine(memory, range)),
        engine_(engine_for(ends_, options)) {
    if (options.plan) {
      static_cast<void>(adopt_for_file(engine_.planner().model(), range, *options.plan));
    }
    if (driver_.is_capturing(stream)) {
      throw Error(
          ErrorCode::invalid_argument,
          "the stream is being captured, and a graph cannot hold a file's copy; make it outside the capture");
    }
  }

  Plan run() {
    const RangeScope scope(driver_, "xferplan file");
    const Clock::time_point asked = Clock::now();
    driver_.await_turn(stream_);
    const Clock::time_point begun = Clock::now();

    OpenFile file(range_, reporter_);
    const FilePlan planned = plan_for_file(engine_.planner().model(), file, options_.plan);
    plan_ = planned.plan;
    const FileHost host(file, planned.slice_bytes, planned.may_block);
    {
      std::optional<QuietSignals> quiet;
      if (!is_up()) {
        quiet.emplace();
      }
      if (plan_.route == Route::direct || !run_staged(host)) {
        run_unpinned(host);
      }
    }
    file.finish(host.progress());

    if (options_.timed || engine_.logs()) {
      plan_.timing = {.waiting_seconds = std::chrono::duration<double>(begun - asked).count(),
                      .copy_seconds = seconds_since(begun)};
      clock_.add_to(*plan_.timing);
    }
    if (engine_.logs()) {
      write_log((is_up() ? "from a file, " : "to a file, ") + to_string(plan_));
    }
    return plan_;
  }

 private:
  [[nodiscard]] bool is_up() const { return range_.direction == Direction::up; }

  /// False, having moved nothing, if the ring cannot serve.
  bool run_staged(const FileHost& host) {
    plan_.fallback = engine_.obstacle(ends_);
    if (plan_.fallback != Fallback::none) {
      return false;
    }
    const DeviceScope scope(driver_, engine_.device());
    if (scope.switched() && is_default_stream(stream_)) {
      // The handle now names this GPU's stream.
      driver_.await_turn(stream_);
    }
    const std::shared_ptr<ContextResources> resources = engine_.resources(scope);
    const std::unique_ptr<Stager::ChannelLease> lease = resources->stager().reserve(plan_, stream_);
    if (lease == nullptr) {
      return false;
    }
    FileDevice device(driver_, range_.direction, memory_, host, reporter_);
    run_blocking(driver_, *lease, plan_, host, &device, &clock_);
    return true;
  }

  /// The file and CUDA's own call take turns with one buffer.
  void run_unpinned(const FileHost& host) {
    plan_ = {.bytes = range_.bytes,
             .direction = range_.direction,
             .memory = plan_.memory,
             .chunk_bytes = std::min(range_.bytes, kMaxChunkBytes),
             .fallback = plan_.fallback};
    const Mapping buffer = Mapping::anonymous(plan_.chunk_bytes);
    FileDevice device(driver_, range_.direction, memory_, host, reporter_);
    for (std::size_t offset = 0; offset < host.progress().bytes; offset += plan_.chunk_bytes) {
      const std::size_t bytes = std::min(plan_.chunk_bytes, range_.bytes - offset);
      for (const bool on_host : {is_up(), !is_up()}) {
        clock_.note(on_host, !on_host);
        if (on_host) {
          host.move(offset, bytes, buffer.data());
        } else {
          queue_to_the_end(driver_, stream_,
                           [&] { device.queue(offset, bytes, {.host = buffer.data()}, stream_); });
        }
      }
    }
    clock_.note(false, false);
  }

  Driver& driver_ = system_driver();
  std::byte* memory_;
  const FileRange& range_;
  StreamHandle stream_;
  const Options& options_;
  ProgressReporter& reporter_;
  Endpoints ends_;
  Engine& engine_;
  Plan plan_;
  StageClock clock_;
};

Plan copy_file(const void* memory, const FileRange& range, Stream stream, const Options& options,
               const FileProgress& progress) {
  ProgressReporter reporter(progress);
  if (range.bytes == 0) {
    // An empty result is still a file, and a wrong path is still an error.
    OpenFile(range, reporter).finish({});
    return {};
  }
  return FileExecutor(memory, range, stream.handle(), options, reporter).run();
}

}  // namespace

Plan copy_from_file(void* dst, const std::filesystem::path& path, std::uint64_t offset, std::size_t bytes,
                    Stream stream, const Options& options) {
  return copy_from_file(dst, path, offset, bytes, stream, options, nullptr);
}

Plan copy_from_file(void* dst, const std::filesystem::path& path, std::uint64_t offset, std::size_t bytes,
                    Stream stream, const Options& options, const FileProgress& progress) {
  return copy_file(dst, {path, offset, bytes, Direction::up}, stream, options, progress);
}

Plan copy_from_file(void* dst, int descriptor, std::uint64_t offset, std::size_t bytes, Stream stream,
                    const Options& options) {
  return copy_from_file(dst, descriptor, FileOffset(offset), bytes, stream, options);
}

Plan copy_from_file(void* dst, int descriptor, FileOffset offset, std::size_t bytes, Stream stream,
                    const Options& options, const FileProgress& progress) {
  return copy_file(dst, {descriptor, offset.bytes(), bytes, Direction::up}, stream, options, progress);
}

Plan copy_to_file(const std::filesystem::path& path, std::uint64_t offset, const void* src, std::size_t bytes,
                  Stream stream, const Options& options) {
  return copy_to_file(path, offset, src, bytes, stream, options, nullptr);
}

Plan copy_to_file(const std::filesystem::path& path, std::uint64_t offset, const void* src, std::size_t bytes,
                  Stream stream, const Options& options, const FileProgress& progress) {
  return copy_file(src, {path, offset, bytes, Direction::down}, stream, options, progress);
}

Plan copy_to_file(int descriptor, std::uint64_t offset, const void* src, std::size_t bytes, Stream stream,
                  const Options& options) {
  return copy_to_file(descriptor, FileOffset(offset), src, bytes, stream, options);
}

Plan copy_to_file(int descriptor, FileOffset offset, const void* src, std::size_t bytes, Stream stream,
                  const Options& options, const FileProgress& progress) {
  return copy_file(src, {descriptor, offset.bytes(), bytes, Direction::down}, stream, options, progress);
}

}  // namespace xferplan
