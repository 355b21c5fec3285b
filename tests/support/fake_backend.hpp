#pragma once

#include "tests/contract/backend.hpp"
#include "tests/support/fake_driver.hpp"
#include "tests/support/known_profile.hpp"

namespace xferplan::test {

/// An application on the fake GPUs. What it does neither counts as a call nor fails.
class FakeBackend final : public Backend {
 public:
  explicit FakeBackend(Mode mode = Mode::deferred, unsigned seed = 1) : fake_(mode, seed) {}

  FakeDriver* operator->() const { return &*fake_; }
  FakeDriver& operator*() const { return *fake_; }

  Profile profile() override { return known_profile(); }
  std::shared_ptr<std::byte> allocate(Kind kind, std::size_t bytes) override;
  std::shared_ptr<std::byte> map_parts(const std::vector<Part>& parts, bool reserved_apart) override;
  bool is_pinned(const void* memory) override;
  void copy(void* dst, const void* src, std::size_t bytes) override;
  std::shared_ptr<CUstream_st> create_stream(bool blocking) override;
  void synchronize(Stream stream) override;
  void queue_slow_fill(void* memory, std::byte value, std::size_t bytes, Stream stream) override;
  std::function<bool()> hold(Stream stream) override;
  std::function<void()> capture(Stream stream, const std::function<void()>& work) override;

 private:
  [[nodiscard]] void* bytes_at(const void* memory, std::size_t bytes) const;

  FakeGpus fake_;
};

}  // namespace xferplan::test
