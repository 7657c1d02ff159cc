#include "tapegrad/autograd/ops/resblock.h"

#include "tapegrad/autograd/record.h"

namespace tapegrad {
namespace {

/// Converts each parameter, in the order in which they are declared.
template <class To, class From, class Convert>
ResblockParameters<To> each(const ResblockParameters<From>& p, const Convert& f) {
  return {f(p.gamma1),    f(p.beta1),      f(p.weight1),   f(p.gamma2), f(p.beta2),
          f(p.weight2),   f(p.bias1),      f(p.bias2),     f(p.shift),  f(p.skip_weight),
          f(p.skip_bias), f(p.norm_scale), f(p.norm_shift)};
}

}  // namespace

Tensor resblock(const Tensor& x, const ResblockParameters<Tensor>& parameters,
                const ResblockOptions& options) {
  std::vector<Tensor> inputs = {x};
  const auto arrays =
      each<Array>(parameters, [&](const Tensor& p) { return inputs.emplace_back(p).array(); });
  const Draw draw = options.dropout > 0 ? next_draw() : Draw();
  const auto [y, state] = kernels::resblock(x.array(), arrays, options, draw);
  return record("resblock", y, inputs,
                [x = save(x), saved = each<Saved>(arrays, [](const Array& p) { return save(p); }),
                 hidden = save(state.hidden), norm1 = state.norm1, norm2 = state.norm2, options,
                 draw](const Array& dy, Gradients& dx) {
                  size_t input = 0;
                  const auto gradients =
                      each<Array>(saved, [&](const Saved&) { return dx.accumulator(++input); });
                  kernels::resblock_backward(
                      *x, each<Array>(saved, [](const Saved& p) { return *p; }), options, dy, dx[0],
                      gradients, {*hidden, norm1, norm2}, draw);
                });
}

}  // namespace tapegrad
