#include "tests/contract/trial.hpp"

#include <cstdint>
#include <latch>
#include <thread>

namespace xferplan::test {

Trial::Trial(Backend& backend, End dst, End src, std::size_t bytes)
    : backend_(&backend),
      dst_end_(dst),
      src_end_(src),
      dst_(backend, dst.kind, bytes, dst.offset),
      src_(backend, src.kind, bytes, src.offset, true) {}

Trial::Trial(Backend& backend, Direction direction, std::size_t bytes, End host, std::size_t device_offset)
    : Trial(backend, direction == Direction::up ? End{Kind::device, device_offset} : host,
            direction == Direction::up ? host : End{Kind::device, device_offset}, bytes) {}

Plan Trial::copy(const Options& options, Stream stream) const {
  const Plan plan = plan_and_copy(dst_.data(), src_.data(), src_.size(), stream, options);
  const bool default_stream = reinterpret_cast<std::uintptr_t>(stream.handle()) <= 2;
  if (plan.route == Route::direct && default_stream) {
    backend_->synchronize(stream);
  }
  return plan;
}

Plan Trial::run(const Options& options, Stream stream) const {
  const Plan plan = copy(options, stream);
  SCOPED_TRACE(testing::Message() << src_.size() << " bytes from " << src_end_.kind << " + "
                                  << src_end_.offset << " to " << dst_end_.kind << " + " << dst_end_.offset
                                  << ", as " << to_string(plan));
  EXPECT_TRUE(dst_.holds(src_.initial()));
  EXPECT_TRUE(src_.holds(src_.initial()));
  EXPECT_EQ(plan.bytes, src_.size());
  return plan;
}

testing::AssertionResult is_refused(ErrorCode code, std::string_view cause,
                                    const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    const auto has = [&](std::string_view text) { return message.find(text) != std::string_view::npos; };
    return testing::AssertionResult(error.code() == code && has(cause) && has("; ") && !has("\n"))
           << "error " << static_cast<int>(error.code()) << ": " << message;
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

void on_threads(unsigned count, const std::function<void(unsigned)>& work) {
  std::latch started(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (unsigned index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      started.arrive_and_wait();
      EXPECT_NO_THROW(work(index));
    });
  }
}

}  // namespace xferplan::test
