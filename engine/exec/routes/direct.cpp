#include "engine/exec/routes/route_executor.hpp"

namespace xferplan::detail {
namespace {

/// Whether CUDA's asynchronous call returns at once and keeps the stream's order.
bool cuda_can_queue(const Endpoints& ends) {
  return ends.direction != Direction::host && ends.dst.space != Space::unregistered &&
         ends.src.space != Space::unregistered;
}

std::optional<Shortage> acquire(CopyCall& call, const Plan& /*plan*/, Grant& grant) {
  if (call.queued != nullptr && !cuda_can_queue(call.descriptor->ends())) {
    // From host to host, even CUDA's blocking call does not promise stream order, so wait here.
    call.await_turn();
    return Shortage{Resource::queue};
  }
  // CUDA's batch call refuses the legacy stream, so a private one stands in if there is one.
  if (call.queued == nullptr && call.descriptor->is_batch() && is_legacy_stream(call.stream) &&
      call.engine->obstacle(call.descriptor->ends()) == Fallback::none) {
    static_cast<void>(enter_context(call, grant));  // Only a queued copy can be refused.
    grant.stream.emplace(grant.resources->stager().streams(), 1);
  }
  return std::nullopt;
}

std::optional<Shortage> execute(CopyCall& call, const Plan& /*plan*/, Grant& grant) {
  if (call.queued != nullptr) {
    call.descriptor->queue_directly(call.stream);
  } else if (grant.stream) {
    StreamHandle stream = grant.stream->streams().empty() ? call.stream : grant.stream->streams().front();
    queue_to_the_end(call.driver(), stream, [&] { call.descriptor->queue_directly(stream); });
  } else {
    run_directly(*call.descriptor, call.stream);
  }
  return std::nullopt;
}

}  // namespace

const RouteExecutor kDirectExecutor{acquire, execute};

}  // namespace xferplan::detail
