#pragma once

#include "tapegrad/autograd/tensor.h"

namespace tapegrad {

// Comparisons broadcast, and give uint8 that is 0 or 1.

Tensor operator<(const Tensor& a, const Tensor& b);
Tensor operator<=(const Tensor& a, const Tensor& b);
Tensor operator==(const Tensor& a, const Tensor& b);
Tensor operator!=(const Tensor& a, const Tensor& b);
inline Tensor operator>(const Tensor& a, const Tensor& b) { return b < a; }
inline Tensor operator>=(const Tensor& a, const Tensor& b) { return b <= a; }

Tensor operator<(const Tensor& a, double b);
Tensor operator<=(const Tensor& a, double b);
Tensor operator>(const Tensor& a, double b);
Tensor operator>=(const Tensor& a, double b);
Tensor operator==(const Tensor& a, double b);
Tensor operator!=(const Tensor& a, double b);

inline Tensor operator<(double a, const Tensor& b) { return b > a; }
inline Tensor operator<=(double a, const Tensor& b) { return b >= a; }
inline Tensor operator>(double a, const Tensor& b) { return b < a; }
inline Tensor operator>=(double a, const Tensor& b) { return b <= a; }
inline Tensor operator==(double a, const Tensor& b) { return b == a; }
inline Tensor operator!=(double a, const Tensor& b) { return b != a; }

Tensor isfinite(const Tensor& x);

/// a where the uint8 `condition` is not 0, and else b. All three broadcast.
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);
Tensor where(const Tensor& condition, const Tensor& a, double b);
Tensor where(const Tensor& condition, double a, const Tensor& b);

/// x, but `value` where the uint8 mask is not 0. The mask broadcasts to x.
Tensor masked_fill(const Tensor& x, const Tensor& mask, double value);

// These zero each matrix of x (..., rows, columns) above, or below, a diagonal. The main one is 0,
// and those above it are positive.

Tensor tril(const Tensor& x, int64_t diagonal = 0);
Tensor triu(const Tensor& x, int64_t diagonal = 0);

/// Whether the shapes and all values are the same.
bool equal(const Tensor& a, const Tensor& b);

struct Tolerance {
  double rtol = 1e-5;
  double atol = 1e-8;
};

/// Whether a = b or |a - b| <= atol + rtol |b| everywhere. NaN is close to nothing.
bool allclose(const Tensor& a, const Tensor& b, const Tolerance& tolerance = {});

}  // namespace tapegrad
