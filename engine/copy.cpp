#include <xferplan/copy.hpp>

#include "engine/engine.hpp"

namespace xferplan {

Plan plan_and_copy(void* dst, const void* src, std::size_t bytes, Stream stream, const Options& options) {
  if (bytes == 0) {
    return {};
  }
  detail::check_range(dst, bytes, "the destination");
  detail::check_range(src, bytes, "the source");
  detail::Driver& driver = detail::system_driver();
  const auto ends = detail::Endpoints::between(detail::locate_range(driver, dst, bytes, "the destination"),
                                               detail::locate_range(driver, src, bytes, "the source"));
  Context& context = options.context != nullptr ? *options.context : Context::shared(ends.gpu());
  return context.engine().copy(detail::ContiguousCargo(driver, ends, dst, src, bytes), stream.handle(),
                               options);
}

}  // namespace xferplan
