#include "calibrate/cold_pool.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <future>
#include <system_error>
#include <vector>
#include <xferplan/error.hpp>

#include "engine/host/cpus.hpp"

namespace xferplan::detail {
namespace {

/// Not zero, which some hosts share between pages.
constexpr int kFiller = 0x5a;

/// One thread faults in little more than a gigabyte a second.
void touch_in_parallel(std::byte* memory, std::size_t bytes) {
  const std::size_t share = round_up(divide_up(bytes, usable_cpus().budget), kHugePageBytes);
  std::vector<std::future<void>> parts;
  for (std::size_t offset = 0; offset < bytes; offset += share) {
    parts.push_back(std::async([=] {
      populate_for_writing(memory + offset, std::min(share, bytes - offset));
      std::memset(memory + offset, kFiller, std::min(share, bytes - offset));
    }));
  }
  for (std::future<void>& part : parts) {
    part.get();
  }
}

/// Written, not mapped and touched, so that a full disk is an error and not a signal.
bool fill(std::FILE* file, std::size_t bytes) {
  const std::vector<char> block(kMiB, kFiller);
  for (std::size_t written = 0; written < bytes; written += block.size()) {
    if (std::fwrite(block.data(), block.size(), 1, file) != 1) {
      return false;
    }
  }
  return std::fflush(file) == 0;
}

}  // namespace

ColdPool::ColdPool(Driver& driver, Memory memory, std::size_t bytes)
    : driver_(driver), memory_(memory), bytes_(bytes), rotation_(bytes) {
  if (memory == Memory::file_mapped) {
    file_.reset(std::tmpfile());
    if (file_ == nullptr || !fill(file_.get(), bytes)) {
      throw Error(ErrorCode::io, fmt::format("cannot write a temporary file: {}; make room in /tmp",
                                             std::generic_category().message(errno)));
    }
  } else if (memory != Memory::untouched) {
    mapping_ = memory == Memory::pinned ? Mapping::for_pinning(bytes, -1) : Mapping::anonymous(bytes);
    touch_in_parallel(mapping_->data(), bytes);
    if (memory == Memory::pinned) {
      driver.pin(mapping_->data(), bytes, false);
    }
  }
}

ColdPool::~ColdPool() {
  if (memory_ == Memory::pinned && mapping_) {
    driver_.unpin(mapping_->data());
  }
}

std::byte* ColdPool::take(std::size_t bytes) {
  if (memory_ == Memory::untouched) {
    mapping_.reset();
    return mapping_.emplace(Mapping::anonymous(bytes)).data();
  }
  if (file_ != nullptr || !mapping_) {
    mapping_.reset();
    mapping_.emplace(Mapping::of_file(fileno(file_.get()), bytes_));
  }
  return mapping_->data() + rotation_.next(bytes);
}

}  // namespace xferplan::detail
