#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tests/contract/trial.hpp"

namespace xferplan::test {

/// One small use of the library, which owns its buffers. run() does little but call the library, and is
/// complete on return.
struct UseCase {
  std::function<void()> run;
  std::function<testing::AssertionResult()> is_done;
};

struct UseCaseKind {
  std::string name;
  /// The stream must be a created one.
  std::function<UseCase(Backend&, Context&, Stream)> make;
};

/// Each route and shape, blocking and asynchronous, then files and the pipeline.
[[nodiscard]] std::vector<UseCaseKind> every_use_case();

/// One of every use case, made ahead so that a test can disturb the library's calls alone.
class AllUseCases {
 public:
  AllUseCases(Backend& backend, Context& context, Stream stream) {
    for (const UseCaseKind& kind : every_use_case()) {
      use_cases_.emplace_back(kind.name, kind.make(backend, context, stream));
    }
  }

  void run() const {
    for (const auto& [name, use_case] : use_cases_) {
      EXPECT_NO_THROW(use_case.run()) << name;
    }
  }
  void expect_done() const {
    for (const auto& [name, use_case] : use_cases_) {
      EXPECT_TRUE(use_case.is_done()) << name;
    }
  }
  [[nodiscard]] const auto& each() const { return use_cases_; }

 private:
  std::vector<std::pair<std::string, UseCase>> use_cases_;
};

inline void expect_every_use_case_done(Backend& backend, Context& context) {
  const auto stream = backend.create_stream(false);
  const AllUseCases use_cases(backend, context, stream.get());
  use_cases.run();
  use_cases.expect_done();
}

}  // namespace xferplan::test
