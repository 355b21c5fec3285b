#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/copies/batch.hpp"

namespace xferplan::detail {

/// Checks every piece, merges adjacent ones, and groups them by direction and memory into descriptors whose
/// tables take at most `table_bytes`. A large piece gets its own. The descriptors may point into `copies`.
/// Throws Error, naming the piece.
[[nodiscard]] std::vector<std::unique_ptr<BatchDescriptor>> sort_batch(Driver& driver,
                                                                       std::span<const Copy> copies,
                                                                       std::size_t table_bytes);

}  // namespace xferplan::detail
