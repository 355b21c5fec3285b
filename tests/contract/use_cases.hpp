#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tests/contract/trial.hpp"

namespace xferplan::test {

/// One small use of the library, which owns its buffers. run() does little but call the library, and is
/// complete on return.
struct Chore {
  std::function<void()> run;
  std::function<testing::AssertionResult()> is_done;
};

struct ChoreKind {
  std::string name;
  /// The stream must be a created one.
  std::function<Chore(Backend&, Context&, Stream)> make;
};

/// Each route and shape, blocking and asynchronous, then files and the pipeline.
[[nodiscard]] std::vector<ChoreKind> every_chore();

/// One of every chore, made ahead so that a test can disturb the library's calls alone.
class AllChores {
 public:
  AllChores(Backend& backend, Context& context, Stream stream) {
    for (const ChoreKind& kind : every_chore()) {
      chores_.emplace_back(kind.name, kind.make(backend, context, stream));
    }
  }

  void run() const {
    for (const auto& [name, chore] : chores_) {
      EXPECT_NO_THROW(chore.run()) << name;
    }
  }
  void expect_done() const {
    for (const auto& [name, chore] : chores_) {
      EXPECT_TRUE(chore.is_done()) << name;
    }
  }
  [[nodiscard]] const auto& each() const { return chores_; }

 private:
  std::vector<std::pair<std::string, Chore>> chores_;
};

inline void expect_every_chore_done(Backend& backend, Context& context) {
  const auto stream = backend.create_stream(false);
  const AllChores chores(backend, context, stream.get());
  chores.run();
  chores.expect_done();
}

}  // namespace xferplan::test
