#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tapegrad/core/array.h"

namespace tapegrad {

/// The memory of one array that a kernel reads or writes.
struct Access {
  Access(uintptr_t first, const Layout& layout, bool writes);

  /// Whether the two must happen in the order in which they were asked for.
  bool conflicts(const Access& other) const;

  uintptr_t begin;
  uintptr_t end;
  bool writes;
  /// For some of a matrix's columns: only the first `width` of every `pitch` bytes are touched.
  int64_t pitch = 0;
  int64_t width = 0;
  /// If not 0, the kernel's first block keeps to this many bytes, its second to the next, and so
  /// on.
  int64_t block_bytes = 0;
};

/// Collects an Access for each GPU array whose elements this thread asks for, while a graph watches
/// it. Every kernel slot runs in a scope of its own, and what it launches may use just those.
class AccessScope {
 public:
  AccessScope();
  AccessScope(const AccessScope&) = delete;
  AccessScope& operator=(const AccessScope&) = delete;
  ~AccessScope();

  /// Those of the innermost scope, or null outside any.
  static std::vector<Access>* current();

 private:
  std::vector<Access> accesses_;
  std::vector<Access>* outer_;
};

}  // namespace tapegrad
