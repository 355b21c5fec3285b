#include "engine/copies/descriptor.hpp"

#include "engine/copies/strided.hpp"
#include "engine/host/files/page_cache.hpp"
#include "engine/host/row_loops.hpp"

namespace xferplan::detail {

void ContiguousDescriptor::queue_kernel(const AuxBuffers& /*aux*/, StreamHandle stream) const {
  queue_in_place(driver(), {.dst = address_of(dst_), .src = address_of(src_), .width = bytes_},
                 ends().direction, stream);
}

Sides ContiguousDescriptor::sides(const Plan& plan, const AuxBuffers& /*aux*/) const {
  Sides sides{.host = nullptr,
              .device = std::make_unique<ContiguousDevice>(driver(), plan.direction, is_up() ? dst_ : src_)};
  if (is_up() && plan.memory == Memory::file_mapped && bytes_ >= kSmallestReadAheadBytes &&
      !is_cached(host_range())) {
    sides.host = std::make_unique<UncachedMapping>(plan, host_range());
  } else {
    sides.host = std::make_unique<ContiguousHost>(plan, host_range().data());
  }
  return sides;
}

[[gnu::hot]] void run_directly(const CopyDescriptor& descriptor, StreamHandle stream) {
  Driver& driver = descriptor.driver();
  if (is_default_stream(stream) && !descriptor.ends().needs_peer_calls()) {
    try {
      if (descriptor.copy_directly(stream)) {
        return;
      }
    } catch (const Error& error) {
      if (!may_need_splitting(error)) {
        throw;
      }
    }
  }
  if (!is_default_stream(stream) && driver.is_capturing(stream)) {
    descriptor.queue_directly(stream);
    return;
  }
  // CUDA may read an unpinned source at the time of the call, ahead of earlier work that writes it.
  if (descriptor.ends().src.space == Space::unregistered) {
    driver.await_turn(stream);
  }
  queue_to_the_end(driver, stream, [&] { descriptor.queue_directly(stream); });
}

}  // namespace xferplan::detail
