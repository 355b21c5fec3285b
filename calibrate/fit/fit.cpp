#include "calibrate/fit/fit.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <vector>

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <xferplan/error.hpp>

namespace xferplan::detail {
namespace {

// Medians drift by about this much between runs, however steady they are within one.
constexpr double kNoiseFloor = 0.015;
// The clock resolves nothing finer.
constexpr double kSmallestScaleSeconds = 1e-9;
// One sample cannot tell latency from bandwidth. Time beyond that of 1 GB/s, slower than any real path, is
// taken for latency.
constexpr double kSlowestSecondsPerByte = 1e-9;
// In variances. Only breaks ties: a segment with two samples has a measured slope, and the last segment needs
// one most, as it is extrapolated.
constexpr double kLoneSamplePenalty = 0.5;

struct Observation {
  std::size_t bytes = 0;
  double seconds = 0;
  double scale_seconds = 0;
  double noise = 0;

  [[nodiscard]] double size() const { return static_cast<double>(bytes); }
  [[nodiscard]] double deviation_seconds() const { return std::max(noise, kNoiseFloor) * scale_seconds; }
};

using Observations = std::span<const Observation>;

struct Line {
  double latency = 0;
  double slope = 0;

  [[nodiscard]] double at(double size) const { return latency + slope * size; }
};

/// A run of neighbouring observations and the line through them.
struct FittedSegment {
  Observations points;
  Line line;
};

/// One observation for each size, in rising order.
std::vector<Observation> observe(std::span<const Sample> samples, std::span<const double> scale_seconds) {
  if (samples.empty() || samples.size() != scale_seconds.size()) {
    throw Error(ErrorCode::invalid_argument,
                "cannot fit a curve; give at least one sample, and a scale for each");
  }
  std::map<std::size_t, std::vector<std::size_t>> indices_by_size;
  double smallest_scale = 0;
  for (std::size_t index = 0; index < samples.size(); ++index) {
    const double scale = scale_seconds[index];
    if (!std::isfinite(samples[index].seconds + samples[index].noise + scale)) {
      throw Error(ErrorCode::invalid_argument,
                  "cannot fit a curve to a time that is not finite; measure again");
    }
    indices_by_size[samples[index].bytes].push_back(index);
    if (scale > 0 && (smallest_scale == 0 || scale < smallest_scale)) smallest_scale = scale;
  }
  // An error cannot be relative to a time of 0, so such a sample uses the smallest positive scale.
  smallest_scale = std::max(smallest_scale, kSmallestScaleSeconds);

  std::vector<Observation> observations;
  for (const auto& [bytes, indices] : indices_by_size) {
    Observation mean{.bytes = bytes};
    const auto count = static_cast<double>(indices.size());
    for (const std::size_t index : indices) {
      mean.seconds += samples[index].seconds / count;
      mean.scale_seconds += std::max(scale_seconds[index], smallest_scale) / count;
      mean.noise += samples[index].noise / count;
    }
    observations.push_back(mean);
  }
  return observations;
}

/// The sum of squared errors, in variances.
double misfit(Observations points, const Line& line) {
  double sum = 0;
  for (const Observation& point : points) {
    const double error = (line.at(point.size()) - point.seconds) / point.deviation_seconds();
    sum += error * error;
  }
  return sum;
}

Line line_through(const Observation& point, double wanted_slope) {
  const double seconds = std::max(point.seconds, 0.0);
  const double slope = point.bytes == 0 ? 0 : std::clamp(wanted_slope, 0.0, seconds / point.size());
  return {.latency = std::max(seconds - slope * point.size(), 0.0), .slope = slope};
}

/// Non-negative least squares. With two unknowns the optimum is the free one, or has one of them at 0.
Line fit_line(Observations points) {
  if (points.size() == 1) return line_through(points.front(), kSlowestSecondsPerByte);

  Eigen::Matrix2d normal = Eigen::Matrix2d::Zero();
  Eigen::Vector2d projection = Eigen::Vector2d::Zero();
  for (const Observation& point : points) {
    const Eigen::Vector2d row = Eigen::Vector2d(1, point.size()) / point.deviation_seconds();
    normal += row * row.transpose();
    projection += row * (point.seconds / point.deviation_seconds());
  }
  const Eigen::Vector2d free = normal.ldlt().solve(projection);
  if (free[0] > 0 && free[1] > 0) return {.latency = free[0], .slope = free[1]};

  const Line flat{.latency = std::max(0.0, projection[0] / normal(0, 0))};
  const Line proportional{.slope = std::max(0.0, projection[1] / normal(1, 1))};
  return misfit(points, flat) <= misfit(points, proportional) ? flat : proportional;
}

/// The split with the least misfit plus a penalty for each segment, by dynamic programming over prefixes.
std::vector<FittedSegment> split(Observations points) {
  // In variances. Noise alone gains about 2 ln n from the best of n places to split; 8 more makes that rare.
  const double segment_penalty = 8 + 2 * std::log(static_cast<double>(points.size()));

  std::vector<double> prefix_cost(points.size() + 1, std::numeric_limits<double>::infinity());
  std::vector<FittedSegment> last_segment(points.size() + 1);
  prefix_cost[0] = 0;
  for (std::size_t end = 1; end <= points.size(); ++end) {
    for (std::size_t begin = 0; begin < end; ++begin) {
      const Observations run = points.subspan(begin, end - begin);
      const Line line = fit_line(run);
      double cost = prefix_cost[begin] + misfit(run, line) + segment_penalty;
      if (run.size() == 1) cost += end == points.size() ? 2 * kLoneSamplePenalty : kLoneSamplePenalty;
      if (begin == 0 || cost < prefix_cost[end]) {
        prefix_cost[end] = cost;
        last_segment[end] = {.points = run, .line = line};
      }
    }
  }

  std::vector<FittedSegment> segments;
  for (std::size_t end = points.size(); end > 0; end -= segments.back().points.size()) {
    segments.push_back(last_segment[end]);
  }
  std::reverse(segments.begin(), segments.end());
  return segments;
}

/// The slope that joins a point to the nearest end of a neighbouring segment.
double joining_slope(const Observation& point, const FittedSegment& neighbour) {
  const bool follows = neighbour.points.front().bytes > point.bytes;
  const double size = (follows ? neighbour.points.front() : neighbour.points.back()).size();
  return (neighbour.line.at(size) - point.seconds) / (size - point.size());
}

/// The slope that gives a point the same share of latency as the line has at that size.
double similar_slope(const Observation& point, const Line& line) {
  const double seconds = line.at(point.size());
  return seconds > 0 ? line.slope * point.seconds / seconds : 0;
}

/// A segment with one sample has no slope of its own. It joins a neighbour if no cliff lies between them,
/// and otherwise takes that neighbour's shape.
double lone_slope(const std::vector<FittedSegment>& segments, std::size_t index) {
  const Observation& point = segments[index].points.front();
  const FittedSegment& first_choice = segments[index > 0 ? index - 1 : index + 1];
  const double similar = similar_slope(point, first_choice.line);
  // The last segment is extrapolated, where the steeper guess is the cautious one.
  if (index + 1 == segments.size()) return std::max(joining_slope(point, first_choice), similar);

  for (const FittedSegment* neighbour : {&first_choice, &segments[index + 1]}) {
    const double slope = joining_slope(point, *neighbour);
    if (slope >= 0 && slope * point.size() <= point.seconds) return slope;
  }
  return similar;
}

/// A curve that has risen must not end flat, or every larger size would cost the same. It gets a slope
/// small enough to hide in the noise.
void keep_rising(Observations points, Line& last_line) {
  const Observation& last = points.back();
  if (last.seconds - points.front().seconds <= kNoiseFloor * last.scale_seconds) return;
  last_line.slope = std::max(last_line.slope, kNoiseFloor * last_line.latency / last.size());
}

/// Where the lines cross, if that is between their samples. Otherwise there is a cliff somewhere between,
/// and the geometric mean is the least wrong guess.
std::size_t handover_bytes(const FittedSegment& left, const FittedSegment& right) {
  const Observation& low = left.points.back();
  const Observation& high = right.points.front();
  double size = std::sqrt(std::max(low.size(), 1.0) * high.size());
  if (left.line.slope != right.line.slope) {
    const double crossing = (right.line.latency - left.line.latency) / (left.line.slope - right.line.slope);
    // A byte of slack, because a joined segment crosses exactly at a sample.
    if (crossing >= low.size() - 1 && crossing <= high.size() + 1) size = std::max(crossing, 0.0);
  }
  return std::clamp(static_cast<std::size_t>(std::round(size)), low.bytes + 1, high.bytes);
}

double relative_error(Observations points, const Curve& curve) {
  double sum = 0;
  for (const Observation& point : points) {
    const double error = (curve.seconds(point.bytes) - point.seconds) / point.scale_seconds;
    sum += error * error + point.noise * point.noise;
  }
  return std::sqrt(sum / static_cast<double>(points.size()));
}

}  // namespace

Curve fit_curve(std::span<const Sample> samples) {
  std::vector<double> own_seconds(samples.size());
  std::transform(samples.begin(), samples.end(), own_seconds.begin(),
                 [](const Sample& sample) { return std::abs(sample.seconds); });
  return fit_curve(samples, own_seconds);
}

Curve fit_curve(std::span<const Sample> samples, std::span<const double> scale_seconds) {
  const std::vector<Observation> points = observe(samples, scale_seconds);
  std::vector<FittedSegment> segments = split(points);
  for (std::size_t index = 0; index < segments.size(); ++index) {
    if (segments.size() > 1 && segments[index].points.size() == 1) {
      segments[index].line = line_through(segments[index].points.front(), lone_slope(segments, index));
    }
  }
  keep_rising(points, segments.back().line);

  Curve curve;
  for (std::size_t index = 0; index < segments.size(); ++index) {
    curve.segments.push_back(
        {.from_bytes = index == 0 ? 0 : handover_bytes(segments[index - 1], segments[index]),
         .latency_seconds = segments[index].line.latency,
         .seconds_per_byte = segments[index].line.slope});
  }
  for (const Observation& point : points) {
    curve.measured.push_back({.bytes = point.bytes, .seconds = std::max(point.seconds, 0.0)});
  }
  curve.error = relative_error(points, curve);
  return curve;
}

}  // namespace xferplan::detail
