#pragma once

#include <optional>

#include "tapegrad/autograd/tensor.h"

namespace tapegrad {

Tensor abs(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
/// exp(x) - 1 and log(1 + x), which keep their digits near 0.
Tensor expm1(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor square(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor pow(const Tensor& x, double exponent);
/// The gradient passes where x is within the bounds or on one.
Tensor clamp(const Tensor& x, std::optional<double> min, std::optional<double> max = {});

// The gradient of these is 0.

Tensor sign(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
/// A tie goes to the even number.
Tensor round(const Tensor& x);

}  // namespace tapegrad
