// The fake driver's events, and what it says of streams.

#include <algorithm>

#include "base/clock.hpp"
#include "tests/support/fake_driver.hpp"

namespace xferplan::test {

using detail::Clock;
using detail::StreamHandle;

class FakeDriver::FakeEvent final : public detail::Event {
 public:
  FakeEvent(FakeDriver& driver, const FakeStreams::Stream& stream)
      : driver_(driver),
        device_(static_cast<std::size_t>(FakeStreams::device_of(stream))),
        context_id_(driver.context_ids_.at(device_)) {}

  void record(const FakeStreams::Stream& stream) {
    mark_ = driver_.streams_.mark(stream, [time = time_] { *time = Clock::now(); });
  }

  [[nodiscard]] bool is_reached() const override {
    driver_.admit(Call::query_event);
    const bool reached = !mark_ || driver_.streams_.has_reached(*mark_);
    throw_if_lost();
    return reached;
  }

  void wait() const override {
    driver_.admit_wait(Call::query_event, [this] {
      if (mark_) {
        driver_.streams_.wait_for(*mark_);
      }
    });
    throw_if_lost();
  }

  void hold(StreamHandle stream) const override {
    driver_.admit(Call::record);
    if (mark_) {
      driver_.streams_.queue(driver_.stream_of(stream), {[] {}}, {*mark_});
    }
    throw_if_lost();
  }

  [[nodiscard]] double seconds_since(const Event& earlier) const override {
    return std::chrono::duration<double>(*time_ - *dynamic_cast<const FakeEvent&>(earlier).time_).count();
  }

 private:
  void throw_if_lost() const {
    if (driver_.context_ids_.at(device_) != context_id_) {
      throw refusal(Status::invalid_value, "the GPU was reset");
    }
    driver_.throw_if_crashed();
  }

  FakeDriver& driver_;
  std::size_t device_;
  std::uint64_t context_id_;
  std::shared_ptr<Clock::time_point> time_ = std::make_shared<Clock::time_point>(Clock::now());
  std::optional<FakeStreams::Mark> mark_;
};

std::unique_ptr<detail::Event> FakeDriver::record(StreamHandle stream, bool /*timed*/) {
  admit(Call::record);
  auto event = std::make_unique<FakeEvent>(*this, uncaptured(stream));
  event->record(stream_of(stream));
  throw_if_crashed();
  return event;
}

std::unique_ptr<detail::Event> FakeDriver::record_now(StreamHandle stream) {
  admit(Call::record);
  const int device = FakeStreams::device_of(stream_of(stream));
  const std::uint64_t context_id = context_ids_.at(static_cast<std::size_t>(device));
  if (idle_stream_made_in_.at(static_cast<std::size_t>(device)).exchange(context_id) != context_id) {
    streams_.synchronize_device(device);
  }
  return std::make_unique<FakeEvent>(*this, stream_of(stream));
}

bool FakeDriver::owns(StreamHandle stream) {
  admit(Call::describe_stream);
  return FakeStreams::device_of(stream_of(stream)) == device_now();
}

std::uint64_t FakeDriver::stream_id(StreamHandle stream) {
  admit(Call::describe_stream);
  return FakeStreams::id_of(stream_of(stream));
}

bool FakeDriver::is_sound(std::uint64_t context_id) noexcept {
  streams_.let_time_pass();
  return !streams_.has_crashed() &&
         std::find(context_ids_.begin(), context_ids_.end(), context_id) != context_ids_.end();
}

}  // namespace xferplan::test
