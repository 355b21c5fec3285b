#pragma once

#include <memory>

#include "engine/cuda/entry_points.hpp"
#include "engine/driver.hpp"

namespace xferplan::detail {

/// Records an event in the context that the stream belongs to: in the stream itself or, if `now`, beside it.
[[nodiscard]] std::unique_ptr<Event> record_event(const EntryPoints& api, StreamHandle stream, bool timed,
                                                  bool now);

}  // namespace xferplan::detail
