#include "tests/contract/shape_trial.hpp"

#include <algorithm>
#include <cstring>
#include <sstream>

namespace xferplan::test {
namespace {

constexpr std::size_t kPageBytes = 4 * kKiB;

std::size_t size_of(std::ptrdiff_t stride) { return static_cast<std::size_t>(std::abs(stride)); }

/// Against the first guard page, against the second, or anywhere.
std::size_t random_offset(Random& random, std::size_t bytes) {
  return random.pick(std::array{std::size_t{0}, -bytes % kPageBytes, random.between(1, 63)});
}

Pitches pitches_of(const Array& array, std::ptrdiff_t Dimension::* stride) {
  return {size_of(array.dimensions.front().*stride), size_of(array.dimensions.back().*stride)};
}

/// Makes the array's call, from a set of three.
template <typename Copy2d, typename Copy3d, typename CopyStrided>
auto call(const Array& array, const Copy& first, Stream stream, const Options& options, Copy2d copy_2d,
          Copy3d copy_3d, CopyStrided copy_strided) {
  if (array.api == Api::strided) {
    return copy_strided(first.dst, first.src, array.element_bytes, array.dimensions, stream, options);
  }
  const Pitches dst = pitches_of(array, &Dimension::dst_stride);
  const Pitches src = pitches_of(array, &Dimension::src_stride);
  const std::size_t rows = array.dimensions.front().count;
  return array.api == Api::rectangle
             ? copy_2d(first.dst, dst.row, first.src, src.row, array.element_bytes, rows, stream, options)
             : copy_3d(first.dst, dst, first.src, src, array.element_bytes, rows,
                       array.dimensions.back().count, stream, options);
}

bool has_small_gaps(const Array& array) {
  if (array.dimensions.size() != 1 || array.dimensions[0].count < 2) {
    return false;
  }
  const std::size_t pitch = size_of(array.dimensions[0].src_stride);
  return pitch > array.element_bytes && pitch < array.element_bytes + kPageBytes;
}

}  // namespace

bool Way::crosses_link() const {
  return (dst == Kind::device) != (src == Kind::device) && dst != Kind::managed && src != Kind::managed;
}

bool Way::suits_kernels() const {
  const auto reaches = [](Kind near, Kind far) {
    return near == Kind::device && (far == Kind::device || far == Kind::pinned);
  };
  return reaches(dst, src) || reaches(src, dst);
}

ShapeTrial::Region::Region(Backend& backend, Kind memory, std::size_t bytes, std::size_t offset, bool source)
    : kind(memory),
      is_source(source),
      buffer(backend, memory, bytes, offset, source),
      expected(buffer.initial().begin(), buffer.initial().end()) {}

ShapeTrial::Region& ShapeTrial::add(Kind kind, std::size_t bytes, std::size_t offset, bool source) {
  std::ostringstream text;
  text << (source ? " from " : "; to ") << kind << " + " << offset;
  description_ += text.str();
  return regions_.emplace_back(*backend_, kind, bytes, offset, source);
}

ShapeTrial::ShapeTrial(Backend& backend, Way way, const Array& array, Random* random)
    : backend_(&backend), ways_{way}, array_(array) {
  const auto first_element = [&](Kind kind, std::ptrdiff_t Dimension::* stride) {
    std::size_t below = 0;
    std::size_t extent = array.element_bytes;
    for (const Dimension& dimension : array.dimensions) {
      const std::size_t reach = (dimension.count - 1) * size_of(dimension.*stride);
      below += dimension.*stride < 0 ? reach : 0;
      extent += reach;
    }
    const std::size_t offset = random != nullptr ? random_offset(*random, extent) : 0;
    return add(kind, extent, offset, stride == &Dimension::src_stride).buffer.data() + below;
  };
  description_ = "elements of " + std::to_string(array.element_bytes);
  pieces_ = {{first_element(way.dst, &Dimension::dst_stride), first_element(way.src, &Dimension::src_stride),
              array.element_bytes}};
  for (const auto& [count, dst_stride, src_stride] : array.dimensions) {
    description_ += "; " + std::to_string(count) + " at strides " + std::to_string(dst_stride) + " and " +
                    std::to_string(src_stride);
    const std::size_t inner = pieces_.size();
    for (std::size_t index = inner; index < inner * count; ++index) {
      const Copy last = pieces_[index - inner];
      pieces_.push_back({static_cast<std::byte*>(last.dst) + dst_stride,
                         static_cast<const std::byte*>(last.src) + src_stride, last.bytes});
    }
  }
  expect_pieces();
}

ShapeTrial::ShapeTrial(Backend& backend, std::span<const Way> ways, std::span<const std::size_t> sizes,
                       Random& random)
    : backend_(&backend),
      ways_(ways.begin(), ways.end()),
      description_("a batch of " + std::to_string(sizes.size())) {
  struct Place {
    std::size_t way = 0;
    std::size_t dst = 0;
    std::size_t src = 0;
  };
  std::vector<Place> ends(ways.size());
  std::vector<Place> places;
  const std::size_t grain = random.one_in(3) ? 16 : 1;
  const auto gap = [&] { return random.one_in(3) ? 0 : grain * random.between(1, 20); };
  std::size_t way = 0;
  for (const std::size_t size : sizes) {
    way = random.one_in(2) ? way : random.between(0, ways.size() - 1);
    const Place& place = places.emplace_back(Place{way, ends[way].dst + gap(), ends[way].src + gap()});
    const std::size_t room = (size + grain - 1) / grain * grain;
    ends[way] = {way, place.dst + room, place.src + room};
  }
  std::vector<std::pair<std::byte*, std::byte*>> bases;
  for (way = 0; way < ways.size(); ++way) {
    const auto base = [&](Kind kind, std::size_t bytes, bool source) {
      return add(kind, std::max<std::size_t>(bytes, 1), random_offset(random, bytes), source).buffer.data();
    };
    std::byte* dst = base(ways[way].dst, ends[way].dst, false);
    bases.emplace_back(dst, base(ways[way].src, ends[way].src, true));
  }
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    const Place& place = places[index];
    pieces_.push_back(
        {bases[place.way].first + place.dst, bases[place.way].second + place.src, sizes[index]});
  }
  for (std::size_t swaps = pieces_.size() / 8; swaps > 0; --swaps) {
    const std::size_t other = random.between(0, pieces_.size() - 1);
    std::swap(pieces_[random.between(0, pieces_.size() - 1)], pieces_[other]);
  }
  expect_pieces();
}

void ShapeTrial::expect_pieces() {
  const auto in_image = [&](const void* memory) -> std::byte* {
    for (Region& region : regions_) {
      const std::uintptr_t offset =
          reinterpret_cast<std::uintptr_t>(memory) - reinterpret_cast<std::uintptr_t>(region.buffer.data());
      if (offset < region.expected.size()) {
        return &region.expected[offset];
      }
    }
    throw std::logic_error("a piece lies in no buffer");
  };
  bytes_ = 0;
  for (const Copy& piece : pieces_) {
    if (piece.bytes > 0) {
      std::memcpy(in_image(piece.dst), in_image(piece.src), piece.bytes);
      bytes_ += piece.bytes;
    }
  }
}

std::vector<Plan> ShapeTrial::plans(Random& random) const {
  std::vector<Plan> plans{Plan{.route = Route::direct}};
  if (std::ranges::all_of(ways_, &Way::suits_kernels)) {
    plans.push_back({.route = Route::kernel});
  }
  const auto up_to = [&](std::size_t most) { return static_cast<unsigned>(random.between(1, most)); };
  const auto add_scatters = [&](Route route, std::size_t packed_bytes) {
    for (const Scatter scatter : kScatters) {
      const std::size_t chunk_bytes = std::min(packed_bytes / random.between(1, 9) + 1, 256 * kKiB + 1);
      plans.push_back({.route = route,
                       .chunk_bytes = random.one_in(3) ? (chunk_bytes + 15) / 16 * 16 : chunk_bytes,
                       .slots = up_to(4),
                       .streams = up_to(2),
                       .threads = up_to(4),
                       .store = random.pick(kStores),
                       .scatter = scatter});
    }
  };
  if (std::ranges::all_of(ways_, &Way::crosses_link)) {
    add_scatters(Route::staged, bytes_);
    plans.push_back(polled(plans.back()));
    if (array_ && has_small_gaps(*array_)) {
      add_scatters(Route::gaps, regions_.back().buffer.size());
    }
  }
  return plans;
}

Plan ShapeTrial::copy(const Options& options, Stream stream) const {
  const Plan plan = array_ ? call(*array_, pieces_[0], stream, options, plan_and_copy_2d, plan_and_copy_3d,
                                  plan_and_copy_strided)
                           : plan_and_copy_batch(pieces_, stream, options);
  if (plan.route == Route::direct && reinterpret_cast<std::uintptr_t>(stream.handle()) <= 2) {
    backend_->synchronize(stream);
  }
  return plan;
}

Transfer ShapeTrial::queue(const Options& options, Stream stream) const {
  // The lists need only outlive the call.
  return array_ ? call(Array(*array_), pieces_[0], stream, options, plan_and_copy_2d_async,
                       plan_and_copy_3d_async, plan_and_copy_strided_async)
                : plan_and_copy_batch_async(std::vector(pieces_), stream, options);
}

testing::AssertionResult ShapeTrial::is_copied() const {
  for (const Region& region : regions_) {
    if (testing::AssertionResult result = region.buffer.holds(region.expected); !result) {
      return result << " in a " << region.kind << (region.is_source ? " source: " : " destination: ")
                    << description_;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult ShapeTrial::is_untouched() const {
  return testing::AssertionResult(std::ranges::all_of(regions_,
                                                      [](const Region& region) {
                                                        return region.is_source ||
                                                               region.buffer.holds(region.buffer.initial());
                                                      }))
         << description_;
}

void ShapeTrial::restore() const {
  for (const Region& region : regions_) {
    const std::span<const std::byte> initial = region.buffer.initial();
    if (!region.is_source && region.kind == Kind::device) {
      backend_->copy(region.buffer.data(), initial.data(), initial.size());
    } else if (!region.is_source) {
      std::ranges::copy(initial, region.buffer.data());
    }
  }
}

Plan ShapeTrial::run(const Options& options, Stream stream, bool asynchronous) const {
  const Plan plan = asynchronous ? queue(options, stream).wait() : copy(options, stream);
  EXPECT_TRUE(is_copied()) << (asynchronous ? "queued as " : "as ") << to_string(plan);
  EXPECT_EQ(plan.bytes, bytes_) << description_;
  restore();
  return plan;
}

void ShapeTrial::queue_slow_fill(std::byte value, Stream stream) {
  for (Region& region : regions_) {
    if (region.is_source) {
      backend_->queue_slow_fill(region.buffer.data(), value, region.buffer.size(), stream);
      std::ranges::fill(region.expected, value);
    }
  }
  expect_pieces();
}

}  // namespace xferplan::test
