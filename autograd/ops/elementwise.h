#pragma once

#include "tapegrad/autograd/tensor.h"
#include "tapegrad/kernels/elementwise.h"

namespace tapegrad {

using kernels::Function;

/// f(a) or f(a, b), recorded under f's name.
Tensor record_elementwise(const kernels::Elementwise& f, const Tensor& a, const Tensor& b = {});

/// The function that keeps values within the bounds that are given.
kernels::Elementwise clamping(const char* op, std::optional<double> min, std::optional<double> max);

}  // namespace tapegrad
