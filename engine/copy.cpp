#include <xferplan/async.hpp>
#include <xferplan/copy.hpp>
#include <xferplan/error.hpp>

#include "engine/errand.hpp"

namespace xferplan {
namespace {

using namespace detail;  // NOLINT(google-build-using-namespace)

void check_ranges(void* dst, const void* src, std::size_t bytes) {
  check_range(dst, bytes, "the destination");
  check_range(src, bytes, "the source");
}

Endpoints examine(void* dst, const void* src, std::size_t bytes) {
  Driver& driver = system_driver();
  return Endpoints::between(locate_range(driver, dst, bytes, "the destination"),
                            locate_range(driver, src, bytes, "the source"));
}

Plan copy_examined(void* dst, const void* src, std::size_t bytes, const Order& order) {
  const ContiguousCargo cargo(system_driver(), examine(dst, src, bytes), dst, src, bytes);
  return Errand(cargo, order).run();
}

}  // namespace

// Hot functions share pages, of which a copy after a pause pays for each.
[[gnu::hot]] Plan plan_and_copy(void* dst, const void* src, std::size_t bytes, Stream stream,
                                const Options& options) {
  if (bytes == 0) {
    return {};
  }
  check_ranges(dst, src, bytes);
  Driver& driver = system_driver();
  if (!any_engine(options).skips_planning(bytes, options)) {
    return copy_examined(dst, src, bytes, {stream.handle(), &options});
  }
  try {
    const RangeScope range(driver, "xferplan copy");
    run_directly(ContiguousCargo(driver, {}, dst, src, bytes), stream.handle());
  } catch (const Error&) {
    static_cast<void>(examine(dst, src, bytes));  // Its complaint, if it has one, says more than CUDA's.
    throw;
  }
  Engine::note_busy(bytes);
  return {.bytes = bytes, .chunk_bytes = bytes, .examined = false};
}

Transfer plan_and_copy_async(void* dst, const void* src, std::size_t bytes, Stream stream,
                             const Options& options) {
  if (bytes == 0) {
    return {};
  }
  check_ranges(dst, src, bytes);
  return fly(stream.handle(), options, [&](Flight* flight) {
    return copy_examined(dst, src, bytes, {stream.handle(), &options, flight});
  });
}

}  // namespace xferplan
