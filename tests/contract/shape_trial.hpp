#pragma once

#include <functional>
#include <list>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "tests/contract/trial.hpp"

namespace xferplan::test {

inline constexpr std::array kScatters{Scatter::copy_engine, Scatter::in_place, Scatter::scratch};

/// Seeded, and the same with every standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  [[nodiscard]] std::size_t between(std::size_t least, std::size_t most) {
    return least + engine_() % (most - least + 1);
  }
  /// From 1 to `most`, as often in one octave as in another.
  [[nodiscard]] std::size_t size_up_to(std::size_t most);
  [[nodiscard]] bool one_in(std::size_t odds) { return between(1, odds) == 1; }
  template <typename Values>
  [[nodiscard]] auto pick(const Values& values) {
    return values[between(0, values.size() - 1)];
  }

 private:
  std::mt19937_64 engine_;
};

/// The kinds of memory on a copy's two sides.
struct Way {
  Kind dst = Kind::device;
  Kind src = Kind::pageable;

  [[nodiscard]] bool crosses_link() const;
  [[nodiscard]] bool suits_kernels() const;
};

inline constexpr Way kUp{Kind::device, Kind::pageable};
inline constexpr Way kDown{Kind::pageable, Kind::device};
inline constexpr Way kPinnedUp{Kind::device, Kind::pinned};
inline constexpr Way kPinnedDown{Kind::pinned, Kind::device};
inline constexpr Way kOnDevice{Kind::device, Kind::device};
inline constexpr std::array kWays{kUp, kDown, kPinnedUp, kPinnedDown, kOnDevice};

/// Which call an array goes through. A rectangle has one dimension and a volume two, with positive strides.
enum class Api : std::uint8_t { rectangle, volume, strided };

struct Array {
  Api api = Api::strided;
  std::size_t element_bytes = 0;
  std::vector<Dimension> dimensions;
};

/// Buffers, a shaped copy between them, and what a plain loop says that they must hold after it.
class ShapeTrial {
 public:
  /// With `random`, each side lies against a guard page or at an odd address.
  ShapeTrial(Backend& backend, Way way, const Array& array, Random* random = nullptr);
  /// A batch. Each piece goes one of the ways; some follow the last on one side, and some on both.
  ShapeTrial(Backend& backend, std::span<const Way> ways, std::span<const std::size_t> sizes, Random& random);

  /// Every route and scatter that can make this copy, with settings that cut rows and reuse slots.
  [[nodiscard]] std::vector<Plan> plans(Random& random) const;

  /// Copies, and waits for the stream only where the contract lets the copy be unfinished.
  Plan copy(const Options& options, Stream stream = {}) const;  // NOLINT(modernize-use-nodiscard)
  [[nodiscard]] Transfer queue(const Options& options, Stream stream = {}) const;

  /// Whether the bytes have arrived, and nothing else has changed.
  [[nodiscard]] testing::AssertionResult is_copied() const;
  [[nodiscard]] testing::AssertionResult is_untouched() const;
  void restore() const;
  /// Copies, fails the test unless is_copied(), and restores.
  Plan run(const Options& options, Stream stream = {},  // NOLINT(modernize-use-nodiscard)
           bool asynchronous = false) const;

  /// Fills every source behind slow work in the stream, and expects that value from then on.
  void queue_slow_fill(std::byte value, Stream stream);

 private:
  struct Region {
    Region(Backend& backend, Kind memory, std::size_t bytes, std::size_t offset, bool source);

    Kind kind;
    bool is_source;
    Buffer buffer;
    Bytes expected;
  };

  Region& add(Kind kind, std::size_t bytes, std::size_t offset, bool source);
  /// The reference: one memcpy for each element or piece.
  void expect_pieces();

  Backend* backend_;
  std::vector<Way> ways_;
  std::list<Region> regions_;
  std::optional<Array> array_;
  std::vector<Copy> pieces_;  ///< Or an array's elements, the first with all indices 0.
  std::size_t bytes_ = 0;
  std::string description_;
};

/// Mostly with padding, and with few enough runs that a call for each is quick.
[[nodiscard]] Array random_array(Api api, Random& random);

[[nodiscard]] inline Array rectangle(std::size_t width, std::size_t rows, std::size_t dst_pitch,
                                     std::size_t src_pitch) {
  return {Api::rectangle,
          width,
          {{rows, static_cast<std::ptrdiff_t>(dst_pitch), static_cast<std::ptrdiff_t>(src_pitch)}}};
}

[[nodiscard]] inline Plan scattering(Scatter scatter, Plan plan = staged()) {
  plan.scatter = scatter;
  return plan;
}

}  // namespace xferplan::test
