#include "tests/support/known_profile.hpp"

#include <array>
#include <limits>
#include <memory>
#include <utility>

#include "engine/host/cpus.hpp"
#include "planner/units.hpp"

namespace xferplan::test {
namespace {

using detail::Path;

detail::Curve line(double microseconds,
                   double gigabytes_per_second = std::numeric_limits<double>::infinity()) {
  detail::Curve curve{
      .pieces = {{0, microseconds * 1e-6, 1e-9 / gigabytes_per_second}}, .error = 0.01, .measured = {}};
  for (const std::size_t bytes : {std::size_t{1}, detail::kMiB, detail::kGiB}) {
    curve.measured.push_back({bytes, curve.seconds(bytes)});
  }
  return curve;
}

struct Unpinned {
  Memory memory;
  double cuda_rate;
  double thread_rate;
};

constexpr std::array kUnpinned{Unpinned{Memory::pageable, 5, 10}, Unpinned{Memory::file_mapped, 4, 8},
                               Unpinned{Memory::untouched, 1.25, 2.5}};
constexpr std::array kStoreShares{std::pair{Store::streaming, 1.0}, std::pair{Store::cached, 0.8},
                                  std::pair{Store::demoting, 0.9}};

}  // namespace

detail::ProfileData known_profile_data() {
  detail::ProfileData data;
  data.machine = {.gpu = "Fake GPU",
                  .cpu = detail::cpu_model(),
                  .pci_bus_id = "0000:01:00.0",
                  .driver = "13.0",
                  .cpus = 8};
  data.calibrated = "2000-01-01T00:00:00Z";
  auto& curves = data.curves;
  curves[{.path = Path::cuda, .direction = Direction::device}] = line(5, 1000);
  curves[{.path = Path::both_ways}] = line(15, 40);
  for (const Direction direction : {Direction::up, Direction::down}) {
    curves[{.path = Path::cuda, .direction = direction, .memory = Memory::pinned}] = line(10, 50);
    curves[{.path = Path::chunk, .direction = direction, .streams = 1}] = line(4, 50);
    curves[{.path = Path::chunk, .direction = direction, .streams = 2}] = line(2, 50);
    curves[{.path = Path::submit, .direction = direction}] = line(3);
    curves[{.path = Path::wake, .direction = direction}] = line(100);
    for (const auto& [memory, cuda_rate, thread_rate] : kUnpinned) {
      curves[{Path::cuda, direction, memory}] = line(10, cuda_rate);
      curves[{.path = Path::pin, .memory = memory}] = line(200, 20);
      for (const auto& [store, share] : kStoreShares) {
        for (const unsigned threads : {1U, 2U, 4U, 8U}) {
          curves[{Path::host, direction, memory, store, threads}] = line(2, thread_rate * share * threads);
          curves[{Path::staging, direction, memory, store, threads}] = line(10, 1000);
        }
      }
    }
  }
  return data;
}

Profile profile_of(detail::ProfileData data) {
  return Profile(std::make_shared<const detail::ProfileData>(std::move(data)));
}

}  // namespace xferplan::test
