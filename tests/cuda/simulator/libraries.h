#pragma once

#include <cstdio>
#include <cstring>

#include "core/access.h"
#include "cuda/simulator/queue.h"
#include "tapegrad/kernels/copy.h"

namespace simulator {

inline bool is_aligned(const void* data, size_t bytes) {
  return is_device_memory(data) && reinterpret_cast<uintptr_t>(data) % bytes == 0;
}

inline void require_allocated(const void* data, int64_t bytes) {
  const auto address = reinterpret_cast<uintptr_t>(data);
  if (bytes == 0 || allocation_at(address).holds(address, bytes)) return;
  std::fprintf(stderr, "the simulated GPU stopped: a library is given more than was allocated\n");
  std::abort();
}

/// The GPU's memory as an array for the CPU's kernels, while work is running.
inline tapegrad::Array on_host(const void* data, const tapegrad::Layout& layout) {
  const tapegrad::Access reach(0, layout, false);
  require_allocated(data, static_cast<int64_t>(reach.end));
  return tapegrad::Array::borrow(const_cast<void*>(data), layout);
}

inline tapegrad::Array in_float(const tapegrad::Array& x) {
  return tapegrad::kernels::to(x, tapegrad::float32);
}

/// Scribbles on a workspace, which must be the GPU's memory and nobody else's.
inline void use_workspace(void* data, size_t bytes) {
  require_allocated(data, static_cast<int64_t>(bytes));
  if (bytes > 0) std::memset(data, 0xFF, bytes);
}

}  // namespace simulator
