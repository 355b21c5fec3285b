// libFuzzer's way into the project's own parsing. FUZZ_TARGET names the parser: see scripts/fuzz.

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <set>
#include <sstream>
#include <stdexcept>
#include <xferplan/error.hpp>
#include <xferplan/planner.hpp>

#include "base/size_text.hpp"
#include "cli/common/values.hpp"
#include "engine/host/environment.hpp"
#include "planner/cost/budget.hpp"
#include "planner/profile/profile_toml.hpp"
#include "planner/shape/checked_shapes.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe): there is one thread.
namespace xferplan::detail {
namespace {

/// Nothing catches it, so the fuzzer stops and keeps the input.
void require(bool holds, const char* rule) {
  if (!holds) throw std::logic_error(rule);
}

template <typename Action>
bool is_accepted(Action action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    const std::string_view message = error.what();
    require(message.size() < 2000 && message.find('\n') == std::string_view::npos, "a refusal is one line");
    require(message.find("; ") != std::string_view::npos, "a refusal has a remedy");
    return false;
  }
}

void fuzz_values(const std::string& text) {
  std::size_t bytes = 0;
  if (is_accepted([&] { bytes = parse_size(text); })) {
    require(bytes <= kMaxRequestBytes && parse_size(std::to_string(bytes)) == bytes, "a size is in range");
  }
  is_accepted([&] { require(std::isnormal(cli::parse_duration(text)), "a duration is a number"); });
  is_accepted([&] { require(cli::parse_fraction(text) <= 1, "a fraction is at most 1"); });
  is_accepted([&] { require(cli::parse_count(text) > 0, "a count is not 0"); });
  is_accepted([&] { require(is_known(cli::parse_name<DType>(text)), "a type has a name"); });
}

void fuzz_environment(const std::string& text) {
  for (const char* name : {"XFERPLAN_MAX_THREADS", "XFERPLAN_MAX_PINNED", "XFERPLAN_DISABLE"}) {
    ::setenv(name, text.c_str(), 1);
    Limits limits;
    if (is_accepted([&] { limits = Environment::read().limits; })) {
      require(Budget::from(limits).threads <= kMaxThreads, "the limits can be used");
    }
    ::unsetenv(name);
  }
}

void plan_within_limits(const Planner& planner, const Request& request, const Budget& budget) {
  const Plan plan = planner.plan(request);
  require(std::isfinite(plan.predicted_seconds) && plan.predicted_seconds >= 0, "a time is a number");
  require(plan.threads >= 1 && plan.threads <= budget.threads, "the threads are within the limit");
  require(plan.slots * plan.chunk_bytes <= budget.pinned_bytes, "the slots are within the limit");
}

void fuzz_profile(const std::string& text) {
  ProfileData data;
  if (!is_accepted([&] { data = parse_profile(text, "fuzzed"); })) return;
  const std::string saved = format_profile(data);
  require(format_profile(parse_profile(saved, "saved")) == saved, "what was saved is loaded unchanged");
  const Limits limits{.max_threads = 3, .max_pinned_bytes = kMiB};
  const Planner planner(Profile(std::make_shared<const ProfileData>(std::move(data))), limits);
  for (const std::size_t bytes : {kKiB, 4 * kMiB, kGiB}) {
    for (const Direction direction : {Direction::up, Direction::down, Direction::device}) {
      for (const Shape shape : {Shape{}, Shape{256}, Shape{256, 512, 8192}}) {
        plan_within_limits(planner, {.bytes = bytes, .direction = direction, .shape = shape},
                           Budget::from(limits));
      }
    }
  }
}

/// The offsets in the destination and in the source of every byte of the narrower type.
using Moves = std::multiset<std::pair<std::uintptr_t, std::uintptr_t>>;

void add_moves(Moves& moves, std::uintptr_t dst, std::uintptr_t src, std::size_t width, Cast cast,
               std::span<const Dimension> axes) {
  const std::size_t narrow = cast.narrow_bytes();
  for (std::size_t index = 0; index < (axes.empty() ? width * narrow : axes[0].count); ++index) {
    if (axes.empty()) {
      moves.emplace(dst + index * size_of(cast.dst) / narrow, src + index * size_of(cast.src) / narrow);
    } else {
      add_moves(moves, stepped(dst, axes[0].dst_stride, index), stepped(src, axes[0].src_stride, index),
                width, cast, axes.subspan(1));
    }
  }
}

/// An index is taken to name the rows in order.
void compare_moves(const Strided& shape, std::size_t width, Cast cast,
                   std::span<const Dimension> dimensions) {
  if (shape.width == 0 || shape.bytes() > 512) return;
  Moves given;
  Moves canonical;
  add_moves(given, 0, 0, width, cast, dimensions);
  add_moves(canonical, shape.dst, shape.src, shape.width, shape.cast,
            std::span(shape.axes).first(shape.rank));
  require(given == canonical, "the canonical shape moves the same bytes");
  require(shape.dst_index || std::ranges::adjacent_find(given, {}, &Moves::value_type::first) == given.end(),
          "no byte is written twice");
}

void fuzz_shapes(const std::string& text) {
  std::istringstream input(text);
  // Most numbers take one byte, so that small shapes are common. Past the end they are 0.
  const auto number = [&]() -> std::ptrdiff_t {
    std::int8_t small = 0;
    std::ptrdiff_t large = 0;
    input.read(reinterpret_cast<char*>(&small), sizeof small);
    if (small != INT8_MIN) return small;
    input.read(reinterpret_cast<char*>(&large), sizeof large);
    return large;
  };
  const auto size = [&] { return static_cast<std::size_t>(number()); };
  const std::size_t width = size();
  std::vector<Dimension> dimensions(size() % (kMaxDimensions + 2));
  std::generate(dimensions.begin(), dimensions.end(), [&] { return Dimension{size(), number(), number()}; });

  is_accepted(
      [&] { compare_moves(checked_strided(nullptr, nullptr, width, dimensions), width, {}, dimensions); });
  // One more than there are types, so that an unknown one is met.
  const auto type = [&] { return static_cast<DType>(size() % (kNames<DType>.size() + 1)); };
  const auto side = [&] { return ArraySide{type(), {size() % 2 == 0 ? nullptr : &width, type(), size()}}; };
  const ArraySide dst = side();
  const ArraySide src = side();
  is_accepted([&] {
    const Strided shape = checked_array(nullptr, dst, nullptr, src, dimensions);
    compare_moves(shape, 1, {dst.type, src.type}, dimensions);
  });
  is_accepted([&] {
    return checked_volume(nullptr, {size(), size()}, nullptr, {size(), size()}, width, size(), size());
  });

  static const Planner planner = [] {
    ProfileData data = Profile::embedded().data();
    data.borrowed = false;
    return Planner(Profile(std::make_shared<const ProfileData>(std::move(data))));
  }();
  const Request request{.bytes = width * size(),
                        .direction = static_cast<Direction>(size() % kNames<Direction>.size()),
                        .memory = static_cast<Memory>(size() % kNames<Memory>.size()),
                        .shape = {width, size(), size()}};
  is_accepted([&] { plan_within_limits(planner, request, {}); });
}

}  // namespace
}  // namespace xferplan::detail

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace xferplan::detail;
  static const auto fuzz = std::map<std::string, void (*)(const std::string&)>{
      {"values", fuzz_values},
      {"environment", fuzz_environment},
      {"profile", fuzz_profile},
      {"shapes", fuzz_shapes}}.at(std::getenv("FUZZ_TARGET"));
  fuzz({data, data + size});
  return 0;
}
// NOLINTEND(concurrency-mt-unsafe)
