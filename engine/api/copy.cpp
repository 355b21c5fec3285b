#include <xferplan/async.hpp>
#include <xferplan/copy.hpp>
#include <xferplan/error.hpp>
#include <xferplan/examine.hpp>

#include "engine/copies/contiguous.hpp"
#include "engine/exec/executor.hpp"
#include "engine/host/page_probe.hpp"

namespace xferplan {
namespace {

using namespace detail;  // NOLINT(google-build-using-namespace)

void check_ranges(const void* dst, const void* src, std::size_t bytes) {
  check_range(dst, bytes, "the destination");
  check_range(src, bytes, "the source");
}

[[gnu::hot]] Endpoints endpoints_of(Driver& driver, const void* dst, const void* src, std::size_t bytes) {
  return Endpoints::between(locate_range(driver, {dst, bytes, Side::dst}),
                            locate_range(driver, {src, bytes, Side::src}));
}

/// With several GPUs, even the smallest copy must classify its pointers. One query is usually enough.
bool needs_peer_calls(Driver& driver, const void* dst, const void* src) {
  if (driver.device_count() == 1) {
    return false;
  }
  const Allocation source = driver.locate(src);
  return source.space == Space::device && Endpoints::between(driver.locate(dst), source).needs_peer_calls();
}

/// CUDA's own blocking call, with no executor.
[[gnu::hot]] void copy_by_cuda(const ContiguousDescriptor& descriptor, std::size_t bytes,
                               StreamHandle stream) {
  const bool is_noted = bytes >= kSmallestStagedBytes;
  const Clock::time_point called = is_noted ? Clock::now() : Clock::time_point();
  const RangeScope range(descriptor.driver(), "xferplan copy");
  run_directly(descriptor, stream);
  if (is_noted) {
    recent_copies.note(bytes, called, Clock::now());
  }
}

[[gnu::hot]] Plan copy_examined(const ContiguousDescriptor& descriptor, StreamHandle stream,
                                const Options& options) {
  Engine& engine = engine_for(descriptor.ends(), options);
  if (descriptor.ends().memory != Memory::pinned || !engine.is_plain(options)) {
    return CopyExecutor(descriptor, {.stream = stream, .options = &options, .engine = &engine}).run();
  }
  // A pinned block has no other route, and with cold caches the executor would add 8 us to CUDA's call.
  const Plan plan = engine.planner().model().direct(descriptor.task());
  copy_by_cuda(descriptor, plan.bytes, stream);
  return plan;
}

}  // namespace

// gnu::hot groups the fast path on few pages, so a copy after a pause takes fewer cache and TLB misses.
[[gnu::hot]] Plan plan_and_copy(void* dst, const void* src, std::size_t bytes, Stream stream,
                                const Options& options) {
  if (bytes == 0) {
    return {};
  }
  check_ranges(dst, src, bytes);
  Driver& driver = driver_for(options);
  Engine& engine = any_engine(options);
  // Smaller copies could gain little, and larger ones are always examined.
  const bool is_watched = bytes >= kProbeFromBytes && engine.is_short_after_idle(bytes);
  if (!engine.skips_planning(bytes, options) || needs_peer_calls(driver, dst, src)) {
    const ContiguousDescriptor descriptor(driver, endpoints_of(driver, dst, src, bytes), dst, src, bytes);
    const Plan plan = copy_examined(descriptor, stream.handle(), options);
    if (is_watched) {
      engine.learner()->note_isolated(bytes, plan.baseline_seconds);
    }
    return plan;
  }
  const Clock::time_point start = is_watched ? driver.now() : Clock::time_point();
  try {
    copy_by_cuda(ContiguousDescriptor(driver, {}, dst, src, bytes), bytes, stream.handle());
  } catch (const Error&) {
    static_cast<void>(
        endpoints_of(driver, dst, src, bytes));  // If this throws, its error is more specific than CUDA's.
    throw;
  }
  if (is_watched) {
    engine.learner()->note_isolated(bytes, seconds_of(driver.now() - start));
  }
  return {.bytes = bytes, .chunk_bytes = bytes, .examined = false};
}

Transfer plan_and_copy_async(void* dst, const void* src, std::size_t bytes, Stream stream,
                             const Options& options) {
  if (bytes == 0) {
    return {};
  }
  check_ranges(dst, src, bytes);
  return make_transfer(stream.handle(), options, [&](TransferState* state) {
    Driver& driver = driver_for(options);
    const ContiguousDescriptor descriptor(driver, endpoints_of(driver, dst, src, bytes), dst, src, bytes);
    return CopyExecutor(descriptor, {stream.handle(), &options, state}).run();
  });
}

Request examine(const void* dst, const void* src, std::size_t bytes) {
  if (bytes == 0) {
    return {};
  }
  check_ranges(dst, src, bytes);
  const Endpoints ends = endpoints_of(system_driver(), dst, src, bytes);
  Request request{.bytes = bytes, .direction = ends.direction, .memory = ends.memory};
  if (ends.memory == Memory::pageable && crosses_link(ends.direction)) {
    request.memory = probe_pages(ends.direction == Direction::up ? src : dst, bytes, ends.direction);
  }
  return request;
}

}  // namespace xferplan
