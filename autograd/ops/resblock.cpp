#include "tapegrad/autograd/ops/resblock.h"

#include "autograd/ops/tangents.h"
#include "tapegrad/autograd/ops/activations.h"
#include "tapegrad/autograd/ops/conv.h"
#include "tapegrad/autograd/ops/group_norm.h"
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

Tensor unfused_resblock(Inputs in, const ResblockOptions& options, const Draw& draw) {
  size_t input = 0;
  const auto p =
      each<Tensor>(ResblockParameters<int>(), [&](int /*unused*/) { return in[++input]; });
  const auto per_sample = [](const Tensor& t) {
    return t.defined() ? t.unsqueeze(-1).unsqueeze(-1) : t;
  };
  const GroupNormOptions norm = {.groups = options.groups, .eps = options.eps};
  Tensor h =
      conv2d(silu(group_norm(in[0], p.gamma1, p.beta1, norm)), p.weight1, p.bias1, {.padding = 1});
  h = group_norm(tangents::plus(h, per_sample(p.shift)), p.gamma2, p.beta2, norm);
  h = tangents::plus(
      h, tangents::plus(tangents::times(h, per_sample(p.norm_scale)), per_sample(p.norm_shift)));
  h = options.dropout > 0 ? dropout_with(silu(h), options.dropout, draw) : silu(h);
  h = conv2d(h, p.weight2, p.bias2, {.padding = 1});
  return h + (p.skip_weight.defined() ? conv2d(in[0], p.skip_weight, p.skip_bias) : in[0]);
}

}  // namespace

Tensor resblock(const Tensor& x, const ResblockParameters<Tensor>& parameters,
                const ResblockOptions& options) {
  std::vector<Tensor> inputs = {x};
  const auto arrays =
      each<Array>(parameters, [&](const Tensor& p) { return inputs.emplace_back(p).array(); });
  const Draw draw = options.dropout > 0 ? next_draw() : Draw();
  const auto [y, state] = kernels::resblock(x.array(), arrays, options, draw);
  return record(
      "resblock", y, inputs,
      [x = save(x), saved = each<Saved>(arrays, [](const Array& p) { return save(p); }),
       hidden = save(state.hidden), norm1 = state.norm1, norm2 = state.norm2,
       active1 = save(state.active1), active2 = save(state.active2), options,
       draw](const Array& dy, Gradients& dx) {
        size_t input = 0;
        const auto gradients =
            each<Array>(saved, [&](const Saved&) { return dx.accumulator(++input); });
        kernels::resblock_backward(*x, each<Array>(saved, [](const Saved& p) { return *p; }),
                                   options, dy, dx[0], gradients,
                                   {*hidden, norm1, norm2, *active1, *active2}, draw);
      },
      tangent_of(
          [options, draw](Inputs in) { return std::vector{unfused_resblock(in, options, draw)}; }));
}

}  // namespace tapegrad
