#pragma once

#include "tapegrad/nn/linear.h"

// Layer norms of tokens (N, L, width) whose shift and scale follow from a condition (Peebles and
// Xie 2023). That is (N, condition_width), or (N, L, condition_width), and goes through SiLU and
// `linear`, which starts at zero.

namespace tapegrad::nn {

/// What a condition makes of one branch of a block. Each tensor is (N, 1 or L, width).
struct Modulation {
  /// layer_norm(x) (1 + scale) + shift.
  Tensor operator()(const Tensor& x) const;
  /// The same after a norm of your own.
  Tensor apply(const Tensor& normalized) const;

  Tensor shift;
  Tensor scale;
  /// What the branch's result is multiplied by.
  Tensor gate = {};
  double eps = 1e-6;
};

struct AdaLayerNormOptions {
  double eps = 1e-6;
};

/// adaLN. `linear` gives the shift and then the scale.
class AdaLayerNorm : public Callable {
 public:
  AdaLayerNorm(int64_t width, int64_t condition_width, const AdaLayerNormOptions& options = {});

  Tensor forward(const Tensor& x, const Tensor& condition) const;
  Tensor operator()(const Tensor& x, const Tensor& condition) const {
    return call(x, [&](const Tensor& h) { return forward(h, condition); });
  }

  Linear& linear;

 private:
  double eps_;
};

struct AdaLayerNormZeroOptions {
  int64_t branches = 2;
  double eps = 1e-6;
};

/// adaLN-Zero, with which a block starts as the identity. `linear` gives the shift, scale and gate
/// of each branch in turn.
///
///     const auto m = ada(condition);
///     x = x + m[0].gate * attention(m[0](x));
///     x = x + m[1].gate * mlp(m[1](x));
class AdaLayerNormZero : public Module {
 public:
  AdaLayerNormZero(int64_t width, int64_t condition_width,
                   const AdaLayerNormZeroOptions& options = {});

  std::vector<Modulation> forward(const Tensor& condition) const;
  std::vector<Modulation> operator()(const Tensor& condition) const { return forward(condition); }

  Linear& linear;

 private:
  AdaLayerNormZeroOptions options_;
};

}  // namespace tapegrad::nn
