#pragma once

#include <cstdlib>
#include <new>

namespace xferplan::preload {

/// Copies a value into memory that lasts as long as the process. Threads that race to set something up each
/// keep their own: a lock could deadlock against the dynamic loader's, or be held across a fork.
template <typename Value>
Value* keep(const Value& value) {
  void* memory = std::malloc(sizeof(Value));
  if (memory == nullptr) {
    std::abort();
  }
  return new (memory) Value(value);
}

}  // namespace xferplan::preload
