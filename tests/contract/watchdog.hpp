#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <iostream>

namespace xferplan::test {

/// Ends the program, naming the running test, unless it is destroyed in time. Nothing else frees a hung
/// stream.
class Watchdog {
 public:
  explicit Watchdog(std::chrono::seconds patience)
      : watch_(std::async(std::launch::async, [patience, called_off = call_off_.get_future(),
                                               test = testing::UnitTest::GetInstance()->current_test_info()] {
          if (called_off.wait_for(patience) == std::future_status::timeout) {
            std::cerr << "[  HUNG    ] " << test->test_suite_name() << '.' << test->name() << '\n';
            static_cast<void>(std::fflush(stdout));
            std::_Exit(EXIT_FAILURE);
          }
        })) {}
  ~Watchdog() { call_off_.set_value(); }
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  Watchdog(Watchdog&&) = delete;
  Watchdog& operator=(Watchdog&&) = delete;

 private:
  std::promise<void> call_off_;
  std::future<void> watch_;
};

}  // namespace xferplan::test
