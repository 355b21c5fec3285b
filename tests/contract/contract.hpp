#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <optional>
#include <string>

#include "tests/contract/trial.hpp"

namespace xferplan::test {

/// What the public API promises, on every backend of the test program.
class Contract : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  [[nodiscard]] Backend& backend() const { return *backend_; }
  [[nodiscard]] ContextOptions limited_to(const Limits& limits) const {
    return {.profile = backend_->profile(), .limits = limits};
  }
  /// Has a ring of 16 MiB, all pinned, so that forced plans run as given.
  [[nodiscard]] Context& context();
  [[nodiscard]] Options forcing(const std::optional<Plan>& plan) {
    return {.context = &context(), .plan = plan};
  }
  /// Asks for advice on pinning, so that even a small copy is examined.
  [[nodiscard]] Options planned() { return {.context = &context(), .reuse = 2}; }

 private:
  std::unique_ptr<Backend> backend_;
  std::optional<Context> context_;
};

}  // namespace xferplan::test
