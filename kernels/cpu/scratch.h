#pragma once

#include <memory>
#include <vector>

#include "core/allocator.h"
#include "tapegrad/core/array.h"

namespace tapegrad::kernels {

struct ReleaseBlock {
  void operator()(float* /*data*/) const { allocator(cpu).release(block); }

  Block block;
};

/// Uninitialised floats for each of some threads. Each thread gets memory that only it has used
/// before, because writing to what another core's cache holds is slower than main memory.
class Scratch {
 public:
  Scratch(int threads, int64_t floats) : blocks_(threads) {
    for (int thread = 0; thread < threads && floats > 0; ++thread) {
      const Block block = allocator(cpu).allocate(floats * int64_t{sizeof(float)}, thread);
      blocks_[thread] = {reinterpret_cast<float*>(block.data), ReleaseBlock{block}};
    }
  }

  float* operator[](int64_t thread) const { return blocks_[thread].get(); }

  /// A row-major view.
  Array as_array(int64_t thread, const Shape& shape) const {
    const int64_t count = shape.numel();
    return Array::borrow((*this)[thread], {.shape = {count}, .strides = {1}}).view(shape);
  }

 private:
  std::vector<std::unique_ptr<float, ReleaseBlock>> blocks_;
};

}  // namespace tapegrad::kernels
