#include <fmt/format.h>

#include <xferplan/files.hpp>

#include "base/quiet_signals.hpp"
#include "engine/copies/file.hpp"
#include "engine/exec/executor.hpp"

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

Plan copy_file(const void* memory, const FileRange& range, Stream stream, const Options& options,
               const FileProgress& progress) {
  ProgressReporter reporter(progress);
  if (range.bytes == 0) {
    // An empty result is still a file, and a wrong path is still an error.
    OpenFile(range, reporter).finish({});
    return {};
  }
  // Check everything that can be checked before a file is created.
  const Endpoints ends = examine(memory, range);
  Engine& engine = engine_for(ends, options);
  if (options.plan) {
    static_cast<void>(engine.planner().model().adopt(FileRangeDescriptor::task_for(range), *options.plan));
  }
  // The stream's earlier work may be what writes the file.
  const Clock::time_point asked = Clock::now();
  await_uncaptured(engine.driver(), stream.handle(), "a file's copy");
  const CallOptions call{.stream = stream.handle(),
                         .options = &options,
                         .engine = &engine,
                         .waited_seconds = seconds_since(asked)};

  OpenFile file(range, reporter);
  const FileRangeDescriptor descriptor(engine.driver(), ends, memory, file, reporter);
  std::optional<QuietSignals> quiet;
  if (range.direction == Direction::down) {
    quiet.emplace();
  }
  const Plan plan = CopyExecutor(descriptor, call).run();
  file.finish(descriptor.progress());
  return plan;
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
