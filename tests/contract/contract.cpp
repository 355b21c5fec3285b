#include "tests/contract/contract.hpp"

#include <list>

#include "tests/planner/scratch.hpp"

namespace xferplan::test {
namespace {

/// Keeps the whole test program from the user's profiles and settings.
class CleanEnvironment final : public testing::Environment {
 public:
  void SetUp() override {
    folder_.emplace();
    for (const char* name : {"XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"}) {
      variables_.emplace_back(name, folder_->path().c_str());
    }
    for (const char* name : {"XFERPLAN_PROFILE", "XFERPLAN_MAX_THREADS", "XFERPLAN_MAX_PINNED",
                             "XFERPLAN_DISABLE", "XFERPLAN_LOG"}) {
      variables_.emplace_back(name, nullptr);
    }
  }

  void TearDown() override {
    variables_.clear();
    folder_.reset();
  }

 private:
  std::optional<ScratchFolder> folder_;
  std::list<ScopedVariable> variables_;
};

[[maybe_unused]] const auto* const kCleanEnvironment =
    testing::AddGlobalTestEnvironment(new CleanEnvironment);

}  // namespace

void Contract::SetUp() {
  backend_ = open_backend(GetParam());
  if (backend_ == nullptr) {
    GTEST_SKIP() << "there is no GPU";
  }
}

Context& Contract::context() {
  if (!context_) {
    context_.emplace(limited_to({.max_pinned_bytes = 16 * kMiB})).prepare();
  }
  return *context_;
}

INSTANTIATE_TEST_SUITE_P(On, Contract, testing::ValuesIn(backend_names()),
                         [](const auto& backend) { return backend.param; });

}  // namespace xferplan::test
