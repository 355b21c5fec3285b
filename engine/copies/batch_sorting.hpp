#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/copies/batch.hpp"

namespace xferplan::detail {

/// Checks every piece, merges neighbours, and sorts them into descriptors of one kind each, whose tables take
/// at most `table_bytes`. A large piece is a descriptor of its own. They may point into `copies`. Throws
/// Error, naming the piece.
[[nodiscard]] std::vector<std::unique_ptr<BatchDescriptor>> sort_batch(Driver& driver,
                                                                       std::span<const Copy> copies,
                                                                       std::size_t table_bytes);

}  // namespace xferplan::detail
