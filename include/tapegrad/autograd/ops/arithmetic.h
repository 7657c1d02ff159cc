#pragma once

#include "tapegrad/autograd/tensor.h"

// Two tensors broadcast as in NumPy and must have one dtype. A scalar takes the tensor's.

namespace tapegrad {

Tensor neg(const Tensor& x);
Tensor add(const Tensor& a, const Tensor& b);
Tensor sub(const Tensor& a, const Tensor& b);
Tensor mul(const Tensor& a, const Tensor& b);
Tensor div(const Tensor& a, const Tensor& b);
/// p a + q b in one pass.
Tensor weighted_sum(double p, const Tensor& a, double q, const Tensor& b);
/// x + a b in one pass, as a modulation or a gated residual is.
Tensor addcmul(const Tensor& x, const Tensor& a, const Tensor& b);
/// In a tie, each input gets half of the gradient.
Tensor maximum(const Tensor& a, const Tensor& b);
Tensor minimum(const Tensor& a, const Tensor& b);
/// The angle of the point (x, y), from -pi to pi. At the origin the gradient is 0.
Tensor atan2(const Tensor& y, const Tensor& x);
/// a + weight (b - a).
Tensor lerp(const Tensor& a, const Tensor& b, const Tensor& weight);
Tensor lerp(const Tensor& a, const Tensor& b, double weight);

inline Tensor operator-(const Tensor& x) { return neg(x); }
inline Tensor operator+(const Tensor& a, const Tensor& b) { return add(a, b); }
inline Tensor operator-(const Tensor& a, const Tensor& b) { return sub(a, b); }
inline Tensor operator*(const Tensor& a, const Tensor& b) { return mul(a, b); }
inline Tensor operator/(const Tensor& a, const Tensor& b) { return div(a, b); }

Tensor operator+(const Tensor& a, double b);
Tensor operator*(const Tensor& a, double b);
Tensor operator/(const Tensor& a, double b);
Tensor operator-(double a, const Tensor& b);
Tensor operator/(double a, const Tensor& b);
inline Tensor operator-(const Tensor& a, double b) { return a + -b; }
inline Tensor operator+(double a, const Tensor& b) { return b + a; }
inline Tensor operator*(double a, const Tensor& b) { return b * a; }

// `a += b` writes to a leaf in place, which is an error while a tape records. For any other tensor
// it is `a = a + b`, which is recorded, and is an error if a copy or a view would keep the old
// values.

Tensor& operator+=(Tensor& a, const Tensor& b);
Tensor& operator-=(Tensor& a, const Tensor& b);
Tensor& operator*=(Tensor& a, const Tensor& b);
Tensor& operator/=(Tensor& a, const Tensor& b);
Tensor& operator+=(Tensor& a, double b);
Tensor& operator-=(Tensor& a, double b);
Tensor& operator*=(Tensor& a, double b);
Tensor& operator/=(Tensor& a, double b);

}  // namespace tapegrad
