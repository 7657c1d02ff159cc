#pragma once

#include <functional>
#include <initializer_list>
#include <span>
#include <vector>

#include "tapegrad/autograd/tensor.h"

namespace tapegrad {

/// An op's inputs, as a braced list or a vector. Undefined ones count, and get no gradient.
/// It only refers to them, and so serves as a parameter alone.
struct Inputs : std::span<const Tensor> {
  Inputs(std::initializer_list<Tensor> list) : span(list.begin(), list.size()) {}
  Inputs(const std::vector<Tensor>& list) : span(list) {}
};

/// How an op's results move when its inputs move by v, written in tensor ops. It is all that the
/// tape needs to differentiate the op's gradient, to any order. For y = x^3:
///
///     [](Inputs x, Inputs v) { return 3 * x[0].square() * v[0]; }
///
/// v[i] is undefined where input i stands still. The rule gives a tensor, or a vector with one for
/// each result, which is broadcast to the result's shape and is undefined for no change.
struct Tangent {
  /// What the tape keeps for the rule's x.
  enum class Reads : uint8_t { nothing, inputs, results };
  using Rule = std::function<std::vector<Tensor>(Inputs x, Inputs v)>;
  using Unfused = std::function<std::vector<Tensor>(Inputs x)>;

  Tangent() = default;
  template <std::invocable<Inputs, Inputs> Function>
  Tangent(Function function, Reads reads = Reads::inputs)
      : rule([function = std::move(function)](Inputs x, Inputs v) {
          return std::vector<Tensor>{function(x, v)};
        }),
        reads(reads) {}

  Rule rule;
  Reads reads = Reads::nothing;
  /// The op itself in other ops, if that is known. It is what save_onnx() writes for it.
  Unfused unfused;
};

/// The tangent of an op that is linear in its first input, and so is the op itself.
template <class Op>
Tangent linear_tangent(Op op) {
  return {[op = std::move(op)](Inputs /*x*/, Inputs v) { return op(v[0]); },
          Tangent::Reads::nothing};
}

/// The tangent of a fused op, derived from the same function in ops that have theirs.
Tangent tangent_of(Tangent::Unfused unfused);

}  // namespace tapegrad
