#include <atomic>
#include <xferplan/copy.hpp>
#include <xferplan/error.hpp>

#include "engine/engine.hpp"

namespace xferplan {
namespace {

using detail::Engine;

/// Any GPU's engine can tell a copy that is too small to plan, and finding the right one takes the look at
/// the pointers that such a copy is to be spared.
Engine& any_engine(const Options& options) {
  static std::atomic<Engine*> first{nullptr};
  if (options.context != nullptr) {
    return options.context->engine();
  }
  if (first == nullptr) {
    first = &Context::shared().engine();
  }
  return *first;
}

detail::Endpoints examine(void* dst, const void* src, std::size_t bytes) {
  detail::Driver& driver = detail::system_driver();
  return detail::Endpoints::between(detail::locate_range(driver, dst, bytes, "the destination"),
                                    detail::locate_range(driver, src, bytes, "the source"));
}

}  // namespace

// Hot functions share pages, of which a copy after a pause pays for each.
[[gnu::hot]] Plan plan_and_copy(void* dst, const void* src, std::size_t bytes, Stream stream,
                                const Options& options) {
  if (bytes == 0) {
    return {};
  }
  detail::check_range(dst, bytes, "the destination");
  detail::check_range(src, bytes, "the source");
  if (Engine& engine = any_engine(options); engine.skips_planning(bytes, options)) {
    try {
      engine.copy_unplanned(dst, src, bytes, stream.handle());
    } catch (const Error&) {
      static_cast<void>(examine(dst, src, bytes));  // Its complaint, if it has one, says more than CUDA's.
      throw;
    }
    return {.bytes = bytes, .chunk_bytes = bytes, .examined = false};
  }
  const detail::Endpoints ends = examine(dst, src, bytes);
  return detail::engine_for(ends, options)
      .copy(detail::ContiguousCargo(detail::system_driver(), ends, dst, src, bytes), stream.handle(),
            options);
}

}  // namespace xferplan
