#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>

#include "io/arrays/stored_array.h"
#include "tapegrad/core/error.h"
#include "tapegrad/core/memory.h"

namespace tapegrad::fuzz {

/// Reads an array whole and by rows, which must agree.
inline void read_both_ways(const io::StoredArray& stored) {
  const Array all = stored.read();
  if (all.dim() == 0 || all.numel() == 0) return;
  const int64_t row = all.size(0) / 2;
  const Array one = stored.read_rows(row, 1);
  const int64_t bytes = one.numel() * size_of(one.dtype());
  if (std::memcmp(one.bytes(), all.select(0, row).bytes(), bytes) != 0) std::abort();
}

/// Hands `read` the path of a file with these bytes. It may throw an Error, and nothing else.
template <class F>
int as_file(const uint8_t* bytes, size_t count, const F& read) {
  // A cached block would hide an overrun from AddressSanitizer.
  set_memory_reuse(MemoryReuse::none);
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes, count, 0) < 0) std::abort();
  try {
    read("/proc/self/fd/" + std::to_string(file));
  } catch (const Error&) {
    return 0;
  }
  return 0;
}

}  // namespace tapegrad::fuzz
