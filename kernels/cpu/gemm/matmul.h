#pragma once

#include "tapegrad/core/array.h"

namespace tapegrad::kernels {

/// c = a b + bias + addend, for a (B, M, K) and b (B, K, N) with any strides.
struct Matmul {
  Array a;
  Array b;
  Array c;
  /// (B, N), or absent.
  Array bias = {};
  /// It has the shape of c, may be c, or is absent.
  Array addend = {};
  /// The caller knows that c is symmetric, so half of it is mirrored rather than computed.
  bool is_symmetric = false;
};

void compute_matmul(Matmul product);

}  // namespace tapegrad::kernels
