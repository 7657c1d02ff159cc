#pragma once

#include <algorithm>

#include "tapegrad/autograd/ops/arithmetic.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/elementwise.h"

// What the ops' tangents share. In all of it, an undefined tensor stands for zeros.

namespace tapegrad::tangents {

inline Tensor plus(const Tensor& a, const Tensor& b) {
  if (!a.defined()) return b;
  return b.defined() ? a + b : a;
}

inline Tensor times(const Tensor& a, const Tensor& b) {
  return a.defined() && b.defined() ? a * b : Tensor();
}

/// One of the tensors that are defined.
inline const Tensor& any(Inputs v) { return *std::ranges::find_if(v, &Tensor::defined); }

/// For inputs of one shape.
inline Tensor or_zeros(Inputs v, size_t i) { return v[i].defined() ? v[i] : zeros_like(any(v)); }

/// (C) as (C, 1, ...), to go with x (N, C, ...).
inline Tensor per_channel(const Tensor& values, const Tensor& x) {
  Shape shape = Shape::filled(x.dim() - 1, 1);
  shape[0] = values.defined() ? values.numel() : 1;
  return values.defined() ? values.reshape(shape) : values;
}

/// The tangent of product(x[0], x[1]).
template <class Product>
Tensor of_product(const Product& product, Inputs x, Inputs v) {
  return plus(v[0].defined() ? product(v[0], x[1]) : Tensor(),
              v[1].defined() ? product(x[0], v[1]) : Tensor());
}

/// The tangent of a convolution of x[0] with the weight x[1] and a bias.
template <class Convolve>
Tangent of_convolution(Convolve convolve) {
  return [convolve](Inputs x, Inputs v) {
    return plus(of_product(convolve, x, v), per_channel(v[2], x[0]));
  };
}

/// The tangent of y = softmax(x).
inline Tensor of_softmax(const Tensor& y, const Tensor& v, int dim) {
  return y * (v - (y * v).sum(dim, true));
}

/// From `first` up to but not including `last`.
inline Dims dims_between(int first, int last) {
  Dims dims = {};
  for (int dim = first; dim < last; ++dim) dims.push_back(dim);
  return dims;
}

/// A value and how it moves.
struct Moving {
  Tensor value;
  Tensor change;
};

/// (x - its mean) / its deviation over `dims`, or x / its root mean square.
Moving standardized(const Moving& x, const Dims& dims, double eps, bool centre = true);
/// x * weight + bias, each of which may be absent.
Moving scaled_and_shifted(const Moving& x, const Moving& weight, const Moving& bias);
/// The same for a weight and a bias (C), which are inputs 1 and 2.
Moving per_channel_affine(const Moving& normed, Inputs x, Inputs v);

/// The tangent of f(a) or f(a, b).
Tensor of_elementwise(const kernels::Elementwise& f, Inputs x, Inputs v);

}  // namespace tapegrad::tangents

namespace tapegrad {

/// The softmax of the scores, and zeros for a query that may look at no key.
Tensor attention_weights(const Tensor& scores, const Tensor& mask, bool is_causal);

/// The length of each pair in z (..., 2). The gradient is 0 where that is 0.
Tensor magnitude(const Tensor& z);

/// dropout() with the mask of an earlier draw.
Tensor dropout_with(const Tensor& x, double p, const Draw& draw);

}  // namespace tapegrad
