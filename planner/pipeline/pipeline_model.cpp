#include "planner/pipeline/pipeline_model.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <xferplan/error.hpp>

#include "base/size_text.hpp"
#include "planner/cost/staging_model.hpp"

namespace xferplan::detail {
namespace {

/// Data of unknown length is planned as this much: enough that filling and draining hardly count.
constexpr std::size_t kSteadyRunBytes = 16 * kGiB;
/// One slot each for the producer, the link, the kernels and the consumer. Spare slots slow the link down.
constexpr unsigned kUsualDepth = 4;

void check(const PipelineRequest& request) {
  const auto refuse = [](const std::string& message) { throw Error(ErrorCode::invalid_argument, message); };
  if (request.record_bytes == 0 || request.record_bytes > kMaxChunkBytes) {
    refuse(fmt::format("a pipeline cannot carry records of {} bytes; use from 1 B to {}",
                       request.record_bytes, format_size(kMaxChunkBytes)));
  }
  if (request.result_bytes_per_chunk > kMaxChunkBytes ||
      request.result_bytes_per_record > kMaxChunkBytes - request.result_bytes_per_chunk) {
    refuse(fmt::format("the results of one record do not fit in a chunk's {}; use smaller records",
                       format_size(kMaxChunkBytes)));
  }
  if (const auto rate = request.compute_bytes_per_second; rate && (!std::isfinite(*rate) || *rate < 1)) {
    refuse(fmt::format("kernels cannot run at {} bytes a second; give a finite rate of 1 or more", *rate));
  }
  if (request.total_bytes > kMaxRequestBytes) {
    throw Error(ErrorCode::out_of_range, "a pipeline's total is past 256 TiB; leave it unknown");
  }
}

/// One chunk among many. A second stream hides the gap between two.
double link_seconds(const LinkCosts& link, std::size_t bytes, unsigned streams) {
  while (streams > 0 && link.chunk[streams] == nullptr) {
    --streams;
  }
  return bytes == 0 ? 0 : (streams > 0 ? *link.chunk[streams] : link.pinned()).seconds(bytes);
}

/// One copy alone, of a size that may not fit in an integer.
double copy_seconds(const LinkCosts& link, double bytes) {
  const Segment& segment =
      link.pinned().segment_at(static_cast<std::size_t>(std::min<double>(bytes, kMaxRequestBytes)));
  return bytes == 0 ? 0 : segment.latency_seconds + segment.seconds_per_byte * bytes;
}

double latency_seconds(const PipelinePlan& plan) {
  return plan.upload_seconds + plan.compute_seconds + plan.download_seconds;
}

}  // namespace

PipelineModel::PipelineModel(const Model& model, const PipelineRequest& request)
    : up_(&model.costs().link(Direction::up)),
      down_(&model.costs().link(Direction::down)),
      both_ways_(model.profile().data().find({.path = Path::both_ways})),
      constants_(&model.costs().constants),
      request_(request) {
  check(request);
  request_.compute_bytes_per_second =
      request.compute_bytes_per_second.value_or(kMaxChunkBytes / up_->pinned().seconds(kMaxChunkBytes));
}

/// What an upload and a download of this size cost each other.
double PipelineModel::contention_seconds(std::size_t bytes) const {
  const double alone = std::max(up_->pinned().seconds(bytes), down_->pinned().seconds(bytes));
  return bytes == 0 ? 0 : std::max(0.0, seconds_or_zero(both_ways_, bytes) - alone);
}

double PipelineModel::serial_seconds(std::size_t chunk_bytes, std::size_t total_bytes) const {
  const auto bytes = static_cast<double>(total_bytes);
  const double chunks = bytes / static_cast<double>(chunk_bytes);
  return copy_seconds(*up_, bytes) + start_seconds() + bytes / *request_.compute_bytes_per_second +
         copy_seconds(*down_, chunks * static_cast<double>(result_room(request_, chunk_bytes)));
}

double PipelineModel::seconds_for(const PipelinePlan& plan, std::size_t bytes) const {
  const double chunks = static_cast<double>(bytes) / static_cast<double>(plan.settings.chunk_bytes);
  if (chunks <= 1) {
    return serial_seconds(plan.settings.chunk_bytes, bytes);
  }
  // The streams' first copies share the link, as do their last, which delays each by half of the others.
  const double crowding = (std::min<double>(plan.settings.streams, chunks) - 1) / 2 *
                          (plan.upload_seconds + plan.download_seconds);
  return latency_seconds(plan) + (chunks - 1) * plan.period_seconds + crowding;
}

PipelinePlan PipelineModel::predict(const PipelineSettings& settings) const {
  const std::size_t chunk = settings.chunk_bytes;
  const std::size_t results = result_room(request_, chunk);
  const double rate = *request_.compute_bytes_per_second;
  PipelinePlan plan{.bytes = request_.total_bytes.value_or(0),
                    .settings = settings,
                    .compute_bytes_per_second = rate,
                    .upload_seconds = copy_seconds(*up_, static_cast<double>(chunk)),
                    .compute_seconds = start_seconds() + static_cast<double>(chunk) / rate,
                    .download_seconds = copy_seconds(*down_, static_cast<double>(results))};

  const double latency = latency_seconds(plan);
  const double contention = contention_seconds(std::min(chunk, results));
  const double link = contention + std::max(link_seconds(*up_, chunk, settings.streams),
                                            link_seconds(*down_, results, settings.streams));
  // A stream holds one chunk at a time, through all three stages.
  const double stream = settings.streams == 1 ? latency : (latency + contention) / settings.streams;
  // A kernel's start hides behind the one before, unless it must wait for that one's end.
  const double kernels = plan.compute_seconds - (request_.in_order ? 0 : start_seconds());
  plan.period_seconds =
      std::max({link, kernels, stream, (latency + hand_over_seconds()) / settings.depth,
                constants_->pipeline_chunk_submissions * seconds_or_zero(up_->submit, chunk)});
  if (plan.bytes > 0) {
    plan.predicted_seconds = seconds_for(plan, plan.bytes);
    plan.serial_seconds = serial_seconds(chunk, plan.bytes);
  }
  return plan;
}

std::size_t PipelineModel::most_records(std::size_t slot_limit) const {
  const std::size_t records = slot_limit / request_.record_bytes;
  return request_.result_bytes_per_record == 0
             ? records
             : std::min(records,
                        (slot_limit - request_.result_bytes_per_chunk) / request_.result_bytes_per_record);
}

unsigned PipelineModel::depth_for(std::size_t chunk_bytes, unsigned streams) const {
  const PipelinePlan deepest = predict({chunk_bytes, kMaxSlots, streams});
  const double under_way =
      std::ceil((latency_seconds(deepest) + hand_over_seconds()) / deepest.period_seconds);
  const std::size_t least = std::max<std::size_t>(kUsualDepth, streams + 1);
  const std::size_t wanted = std::max(least, static_cast<std::size_t>(under_way));
  // The producer needs a slot to say that the data has ended.
  return static_cast<unsigned>(
      std::min(wanted, 1 + divide_up(request_.total_bytes.value_or(kSteadyRunBytes), chunk_bytes)));
}

PipelineSettings PipelineModel::search(const PipelineSettings& most, std::size_t share_bytes) const {
  const PipelineSettings& given = request_.settings;
  const std::size_t total = request_.total_bytes.value_or(kSteadyRunBytes);
  const std::size_t record = request_.record_bytes;
  const auto is_smallest = [&](std::size_t chunk) {
    return given.chunk_bytes != 0 || chunk == record || slot_bytes(request_, chunk) == kMinSlotBytes;
  };
  const auto halved = [&](std::size_t chunk) { return chunk / record / 2 * record; };

  std::size_t chunk = most.chunk_bytes;
  if (given.chunk_bytes != 0) {
    chunk = std::clamp(round_down(given.chunk_bytes, record), record, chunk);
  }
  while (!is_smallest(chunk) && halved(chunk) >= total) {
    chunk = halved(chunk);
  }
  // Near-ties go to larger chunks, which fill the GPU better, and then to fewer streams.
  PipelineSettings best;
  double best_seconds = std::numeric_limits<double>::infinity();
  for (;; chunk = halved(chunk)) {
    const auto fitting =
        static_cast<unsigned>(std::min<std::size_t>(most.depth, share_bytes / slot_bytes(request_, chunk)));
    for (unsigned count = 1; count <= most.streams; ++count) {
      const unsigned streams = given.streams != 0 ? std::min(given.streams, most.streams) : count;
      const unsigned depth = std::min(fitting, given.depth != 0 ? given.depth : depth_for(chunk, streams));
      const PipelineSettings settings{chunk, depth, std::min(streams, depth)};
      if (const double seconds = seconds_for(predict(settings), total);
          clearly_faster(seconds, best_seconds)) {
        best = settings;
        best_seconds = seconds;
      }
    }
    if (is_smallest(chunk)) {
      return best;
    }
  }
}

PipelinePlan PipelineModel::choose(std::size_t pinned_bytes) const {
  const bool pinned = pinned_bytes >= slot_bytes(request_, request_.record_bytes);
  const std::size_t share = pinned ? round_down(pinned_bytes, kMinSlotBytes) : kFullShareBytes;
  const std::size_t largest = most_records(std::min(share, kMaxChunkBytes)) * request_.record_bytes;
  PipelinePlan plan = predict(search({largest, kMaxSlots, kMaxStreams}, share));
  plan.fallback = pinned ? Fallback::none : Fallback::pinned_memory;
  return plan;
}

PipelineSettings PipelineModel::choose_within(const PipelineSettings& held) const {
  return search(held, held.depth * slot_bytes(request_, held.chunk_bytes));
}

}  // namespace xferplan::detail
