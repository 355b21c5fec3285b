#pragma once

#include <functional>
#include <utility>

#include "engine/staging/sides.hpp"

namespace xferplan::test {

/// A host side that does what the test says.
class ProbeSide final : public detail::HostSide {
 public:
  using Move = std::function<void(std::size_t offset, std::size_t bytes, std::byte* packed)>;

  explicit ProbeSide(Move move = [](auto...) {}) : move_(std::move(move)) {}

  void move(std::size_t offset, std::size_t bytes, std::byte* packed) const override {
    move_(offset, bytes, packed);
  }

 private:
  Move move_;
};

}  // namespace xferplan::test
