#pragma once

#include <vector>

#include "tests/contract/trial.hpp"

namespace xferplan::test {

/// The asynchronous form of Trial::copy().
inline Transfer queue(const Trial& trial, const Options& options, Stream stream = {}) {
  return plan_and_copy_async(trial.dst().data(), trial.src().data(), trial.src().size(), stream, options);
}

[[nodiscard]] inline testing::AssertionResult has_arrived(const Trial& trial) {
  return trial.dst().holds(trial.src().initial());
}

/// A chain of buffers, each copied to the next. The last gets the first's bytes only if every copy reads
/// after the previous one has written.
class Relay {
 public:
  /// By default it goes up and down twice.
  explicit Relay(Backend& backend, std::size_t bytes = kSomeBytes,
                 const std::vector<Kind>& kinds = through(Kind::pageable)) {
    for (const Kind kind : kinds) {
      buffers_.emplace_back(backend, kind, bytes);
    }
  }

  [[nodiscard]] static std::vector<Kind> through(Kind host) {
    return {Kind::pageable, Kind::device, host, Kind::device, Kind::pageable};
  }

  /// Calls `copy(dst, src, bytes)` for each leg.
  template <typename Leg>
  void for_each_leg(Leg copy) const {
    for (std::size_t leg = 1; leg < buffers_.size(); ++leg) {
      copy(buffers_[leg].data(), buffers_[leg - 1].data(), first().size());
    }
  }

  /// Returns the last leg's transfer, and drops the others. None may say that it blocks.
  Transfer queue(const Options& options, Stream stream) const {  // NOLINT(modernize-use-nodiscard)
    Transfer transfer;
    for_each_leg([&](std::byte* dst, const std::byte* src, std::size_t bytes) {
      transfer = plan_and_copy_async(dst, src, bytes, stream, options);
      EXPECT_FALSE(transfer.plan().may_block) << to_string(transfer.plan());
    });
    return transfer;
  }

  [[nodiscard]] const Buffer& first() const { return buffers_.front(); }
  [[nodiscard]] const Buffer& last() const { return buffers_.back(); }
  [[nodiscard]] testing::AssertionResult has_arrived() const { return last().holds(first().initial()); }

 private:
  std::vector<Buffer> buffers_;
};

}  // namespace xferplan::test
