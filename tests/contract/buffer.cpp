#include "tests/contract/buffer.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <system_error>

namespace xferplan::test {
namespace {

std::size_t page_size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

bool is_from_cuda(Kind kind) { return kind == Kind::pinned || kind == Kind::managed || kind == Kind::device; }

/// CUDA's allocations cannot have inaccessible neighbours, so they get a margin in any case.
std::size_t least_margin(Kind kind) { return is_from_cuda(kind) ? page_size() : 0; }

void require(bool succeeded) {
  if (!succeeded) {
    throw std::system_error(errno, std::generic_category(), "cannot set up a test buffer");
  }
}

std::shared_ptr<std::byte> map_between_guards(Kind kind, const Bytes& image, bool read_only) {
  const std::size_t bytes = image.size() + 2 * page_size();
  void* base = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(base != MAP_FAILED);
  std::shared_ptr<std::byte> extent(static_cast<std::byte*>(base) + page_size(),
                                    [base, bytes](std::byte* /*extent*/) { munmap(base, bytes); });
  if (kind == Kind::file_mapped) {
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::tmpfile(), std::fclose);
    require(file != nullptr && std::fwrite(image.data(), image.size(), 1, file.get()) == 1 &&
            std::fflush(file.get()) == 0);
    require(mmap(extent.get(), image.size(), read_only ? PROT_READ : PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_FIXED, fileno(file.get()), 0) != MAP_FAILED);
  } else {
    require(mprotect(extent.get(), image.size(), PROT_READ | PROT_WRITE) == 0);
  }
  return extent;
}

}  // namespace

Bytes fresh_bytes(std::size_t count) {
  static std::atomic<std::uint64_t> words_used{1};
  constexpr std::size_t kWord = sizeof(std::uint64_t);
  Bytes bytes((count / kWord + 1) * kWord);
  std::uint64_t index = words_used.fetch_add(bytes.size() / kWord, std::memory_order_relaxed);
  for (std::size_t offset = 0; offset < bytes.size(); offset += kWord) {
    // An odd multiplier gives every word a value of its own.
    const std::uint64_t word = index++ * 0x9E3779B97F4A7C15;
    std::memcpy(&bytes[offset], &word, kWord);
  }
  bytes.resize(count);
  return bytes;
}

testing::AssertionResult same_bytes(std::span<const std::byte> actual, std::span<const std::byte> expected) {
  if (actual.size() == expected.size() &&
      (actual.empty() || std::memcmp(actual.data(), expected.data(), actual.size()) == 0)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "byte "
                                     << std::ranges::mismatch(actual, expected).in1 - actual.begin() << " of "
                                     << expected.size() << " is wrong";
}

std::ostream& operator<<(std::ostream& out, Kind kind) {
  constexpr std::array kNames{"pageable", "untouched", "file-mapped", "pinned", "managed", "device"};
  return out << kNames.at(static_cast<std::size_t>(kind));
}

Buffer::Buffer(Backend& backend, Kind kind, std::size_t bytes, std::size_t offset, bool read_only)
    : backend_(&backend), kind_(kind), bytes_(bytes), lead_(least_margin(kind) + offset) {
  const std::size_t extent =
      (lead_ + bytes + page_size() - 1) / page_size() * page_size() + least_margin(kind);
  image_ = kind == Kind::untouched ? Bytes(extent) : fresh_bytes(extent);
  extent_ = is_from_cuda(kind) ? backend.allocate(kind, extent) : map_between_guards(kind, image_, read_only);
  if (kind == Kind::device) {
    backend.copy(extent_.get(), image_.data(), extent);
  } else if (kind != Kind::untouched && kind != Kind::file_mapped) {
    std::memcpy(extent_.get(), image_.data(), extent);
  }
}

testing::AssertionResult Buffer::holds(std::span<const std::byte> expected) const {
  std::span<const std::byte> now(extent_.get(), image_.size());
  Bytes downloaded;
  if (kind_ == Kind::device) {
    downloaded.resize(now.size());
    backend_->copy(downloaded.data(), now.data(), now.size());
    now = downloaded;
  }
  const std::span<const std::byte> before(image_);
  if (!same_bytes(now.first(lead_), before.first(lead_))) {
    return testing::AssertionFailure() << "the margin before the " << kind_ << " buffer was written";
  }
  if (!same_bytes(now.subspan(lead_ + bytes_), before.subspan(lead_ + bytes_))) {
    return testing::AssertionFailure() << "the margin after the " << kind_ << " buffer was written";
  }
  return same_bytes(now.subspan(lead_, bytes_), expected);
}

}  // namespace xferplan::test
