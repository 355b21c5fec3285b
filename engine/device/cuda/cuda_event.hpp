#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "engine/device/cuda/entry_points.hpp"
#include "engine/device/driver.hpp"

namespace xferplan::detail {

/// Records an event in the context that the stream belongs to.
[[nodiscard]] std::unique_ptr<Event> record_event(const EntryPoints& api, StreamHandle stream, bool timed);

/// One always-empty stream for each context, so that an event recorded in it marks the present moment. The
/// streams are kept, because creating one may wait for running kernels. Safe from many threads.
class IdleStreams {
 public:
  /// The idle stream of the context that `stream` belongs to.
  [[nodiscard]] StreamHandle beside(const EntryPoints& api, StreamHandle stream);

 private:
  std::mutex mutex_;
  std::map<unsigned long long, StreamHandle> by_context_id_;
};

}  // namespace xferplan::detail
