#pragma once

#include <string_view>
#include <vector>

#include "tapegrad/autograd/tensor.h"

namespace tapegrad {

/// (..., M, K) times (..., K, N). Leading dimensions broadcast, and a vector counts as one row on
/// the left and one column on the right.
Tensor matmul(const Tensor& a, const Tensor& b);

/// x (..., in) times the transpose of weight (out, in), plus bias (out).
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// Sums products over the letters that the result lacks, as in `einsum("bij,bjk->bik", {a, b})`.
/// "..." stands for other dimensions, a letter twice in one operand takes a diagonal, and a size of
/// 1 broadcasts. Without "->", the result has "..." and then the letters that occur once, in order.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);

}  // namespace tapegrad
