#include "cli/doctor/link_rates.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>

#include "base/names.hpp"
#include "calibrate/fixture/timing.hpp"
#include "engine/device/driver_scopes.hpp"

namespace xferplan::cli {
namespace {

/// Runs pinned copies over the link, to time it.
class LinkTimer : detail::Immovable {
 public:
  LinkTimer(detail::Driver& driver, std::byte* pinned)
      : driver_(driver),
        host_(pinned),
        device_(driver, 2 * kBytesEachWay),
        streams_{detail::OwnedStream(driver), detail::OwnedStream(driver)} {}

  void measure(System& system, const std::function<void()>& while_busy) {
    // An idle link drops to a lower generation, and takes a moment to come back.
    for (const auto start = detail::Clock::now(); detail::seconds_since(start) < kWarmUpSeconds;) {
      const double fitting = rates({Direction::up}).front() * kRunSeconds / kCopies;
      copy_bytes_ = std::clamp(std::bit_floor(static_cast<std::size_t>(fitting)), kLeastBytes, kBytesEachWay);
    }
    std::array<std::vector<double>, 4> samples;
    for (int round = 0; round < kRounds; ++round) {
      samples[0].push_back(rates({Direction::up}).front());
      samples[1].push_back(rates({Direction::down}).front());
      const std::vector<double> both = rates({Direction::up, Direction::down});
      samples[2].push_back(both.front());
      samples[3].push_back(both.back());
    }
    system.up_rate = detail::median(samples[0]);
    system.down_rate = detail::median(samples[1]);
    system.up_rate_beside_down = detail::median(samples[2]);
    system.down_rate_beside_up = detail::median(samples[3]);
    rates({Direction::up}, while_busy);
  }

 private:
  static constexpr double kWarmUpSeconds = 0.25;
  static constexpr double kRunSeconds = 0.04;
  static constexpr int kRounds = 5;
  static constexpr int kCopies = 32;
  static constexpr std::size_t kLeastBytes = 256 * detail::kKiB;

  /// Runs the directions at once.
  std::vector<double> rates(
      const std::vector<Direction>& directions, const std::function<void()>& meanwhile = [] {}) {
    const detail::Finally finish([&] {
      for (const detail::OwnedStream& stream : streams_) detail::drain(driver_, stream.handle());
    });
    const auto start = driver_.record(streams_[0].handle(), true);
    start->wait();
    std::vector<std::unique_ptr<detail::Event>> ends(kCopies * directions.size());
    for (std::size_t copy = 0; copy < ends.size(); ++copy) {
      ends[copy] = queue(directions[copy % directions.size()]);
    }
    meanwhile();
    FinishTimes finished(directions.size());
    for (std::size_t copy = 0; copy < ends.size(); ++copy) {
      ends[copy]->wait();
      finished[copy % directions.size()].push_back(ends[copy]->seconds_since(*start));
    }
    std::vector<double> found(directions.size());
    for (std::size_t which = 0; which < found.size(); ++which) {
      found[which] = copies_per_second(finished, which) * static_cast<double>(copy_bytes_);
    }
    return found;
  }

  std::unique_ptr<detail::Event> queue(Direction direction) {
    const std::size_t index = detail::index_of(direction);
    std::byte* const host = host_ + index * kBytesEachWay;
    std::byte* const device = device_.data() + index * kBytesEachWay;
    const bool up = direction == Direction::up;
    driver_.queue_copy(up ? device : host, up ? host : device, copy_bytes_, streams_[index].handle());
    return driver_.record(streams_[index].handle(), true);
  }

  detail::Driver& driver_;
  std::byte* host_;
  detail::DeviceBuffer device_;
  std::array<detail::OwnedStream, 2> streams_;
  std::size_t copy_bytes_ = kLeastBytes;
};

}  // namespace

double copies_per_second(const FinishTimes& finished, std::size_t which) {
  const double end = std::min(finished.front().back(), finished.back().back());
  const std::vector<double>& times = finished[which];
  const auto past = std::upper_bound(times.begin() + 1, times.end(), end);
  return static_cast<double>(past - times.begin()) / *(past - 1);
}

void measure_link_rates(detail::Driver& driver, std::byte* pinned, System& system,
                        const std::function<void()>& while_busy) {
  LinkTimer(driver, pinned).measure(system, while_busy);
}

}  // namespace xferplan::cli
