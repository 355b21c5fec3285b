#include "tests/support/fake_backend.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstring>

#include "base/clock.hpp"
#include "engine/host/pages.hpp"

namespace xferplan::test {

using detail::Space;

std::shared_ptr<std::byte> FakeBackend::allocate(Kind kind, std::size_t bytes) {
  FakeDriver* driver = &*fake_;
  if (kind == Kind::pinned) {
    const std::size_t whole_pages = detail::round_up(bytes, detail::page_bytes());
    auto pages = std::make_shared<detail::Mapping>(detail::Mapping::anonymous(whole_pages + 1));
    // As after CUDA's own pinned allocations.
    mprotect(pages->data() + whole_pages, 1, PROT_NONE);
    driver->memory().pin(pages->data(), bytes, false, FakeDriver::device_now());
    return {pages->data(), [driver, pages](std::byte* memory) { driver->unpin(memory); }};
  }
  // Unlike cudaFree, this waits for no stream, so work that outlives its memory fails the test.
  return {static_cast<std::byte*>(
              driver->allocate_in(kind == Kind::managed ? Space::managed : Space::device, bytes)),
          [driver](std::byte* memory) { driver->memory().free(memory); }};
}

std::shared_ptr<std::byte> FakeBackend::map_parts(const std::vector<Part>& parts, bool /*reserved_apart*/) {
  std::vector<detail::Allocation> mappings;
  for (const Part part : parts) {
    const Space mapped = part == Part::host_for_gpu_alone ? Space::pinned : Space::device;
    mappings.push_back(
        {.space = part == Part::nothing ? Space::unmapped : mapped,
         .neighbours = part == Part::nothing ? detail::Neighbours::none : detail::Neighbours::mappings,
         .cpu_access = part != Part::host_for_gpu_alone,
         .read_only = part == Part::read_only_device,
         .device = FakeDriver::device_now(),
         .bytes = kPartBytes});
  }
  FakeMemory* memory = &fake_->memory();
  return {memory->map_parts(mappings), [memory, count = parts.size()](std::byte* base) {
            for (std::size_t part = 0; part < count; ++part) {
              memory->free(base + part * kPartBytes);
            }
          }};
}

bool FakeBackend::is_pinned(const void* memory) {
  return fake_->memory().locate(memory).space == Space::pinned;
}

void* FakeBackend::bytes_at(const void* memory, std::size_t bytes) const {
  const detail::Allocation allocation = fake_->memory().locate(memory);
  return allocation.space == Space::device || !allocation.cpu_access ? fake_->memory().reach(memory, bytes)
                                                                     : const_cast<void*>(memory);
}

void FakeBackend::copy(void* dst, const void* src, std::size_t bytes) {
  std::memcpy(bytes_at(dst, bytes), bytes_at(src, bytes), bytes);
}

std::shared_ptr<CUstream_st> FakeBackend::create_stream(bool blocking) {
  return {fake_->streams().create(FakeDriver::device_now(), blocking),
          [this](CUstream_st* stream) { fake_->destroy_stream(stream); }};
}

void FakeBackend::synchronize(Stream stream) {
  fake_->streams().synchronize(fake_->stream_of(stream.handle()));
}

void FakeBackend::queue_slow_fill(void* memory, std::byte value, std::size_t bytes, Stream stream) {
  const auto until = detail::Clock::now() + std::chrono::milliseconds(3);
  fake_->streams().queue(fake_->stream_of(stream.handle()),
                         {[=, this] { std::memset(bytes_at(memory, bytes), static_cast<int>(value), bytes); },
                          [until] { return detail::Clock::now() >= until; }});
}

std::function<bool()> FakeBackend::hold(Stream stream) {
  const auto until = detail::Clock::now() + std::chrono::seconds(30);
  const auto released = std::make_shared<std::atomic<bool>>(false);
  fake_->streams().queue(fake_->stream_of(stream.handle()),
                         {[] {}, [=] { return *released || detail::Clock::now() >= until; }});
  return [=] {
    *released = true;
    return detail::Clock::now() < until;
  };
}

std::function<void()> FakeBackend::capture(Stream stream, const std::function<void()>& work) {
  const FakeStreams::Stream captured = fake_->stream_of(stream.handle());
  fake_->streams().begin_capture(captured);
  work();
  return [this, captured, graph = fake_->streams().end_capture(captured)] {
    for (const Operation& operation : graph) {
      fake_->streams().queue(captured, operation);
    }
    fake_->streams().synchronize(captured);
  };
}

std::vector<std::string> backend_names() { return {"deferred", "threaded"}; }

std::unique_ptr<Backend> open_backend(const std::string& name) {
  // With --gtest_shuffle, each run gets other interleavings, and prints their seed.
  const auto seed = GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() : 1;
  return std::make_unique<FakeBackend>(name == "threaded" ? Mode::threaded : Mode::deferred, seed);
}

}  // namespace xferplan::test
