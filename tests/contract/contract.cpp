#include "tests/contract/contract.hpp"

#include <cstdlib>
#include <filesystem>

namespace xferplan::test {
namespace {

/// Keeps the whole test program from the user's profiles and settings.
class CleanEnvironment final : public testing::Environment {
 public:
  // NOLINTBEGIN(concurrency-mt-unsafe): no test has started a thread yet.
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    for (const char* name : {"XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"}) {
      setenv(name, folder_.c_str(), 1);
    }
    for (const char* name : {"XFERPLAN_PROFILE", "XFERPLAN_MAX_THREADS", "XFERPLAN_MAX_PINNED",
                             "XFERPLAN_DISABLE", "XFERPLAN_LOG"}) {
      unsetenv(name);
    }
  }
  // NOLINTEND(concurrency-mt-unsafe)

  void TearDown() override { std::filesystem::remove_all(folder_); }

 private:
  std::string folder_ = testing::TempDir() + "xferplan-config-XXXXXX";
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
