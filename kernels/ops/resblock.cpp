#include "tapegrad/kernels/resblock.h"

#include "kernels/checks.h"
#include "kernels/order.h"
#include "kernels/slots/conv.h"
#include "kernels/slots/resblock.h"
#include "tapegrad/kernels/conv.h"
#include "tapegrad/kernels/elementwise.h"
#include "tapegrad/kernels/random.h"
#include "tapegrad/kernels/sum.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(normalized_conv_forward);
TAPEGRAD_SLOT(normalized_conv_weight_gradient);

namespace {

using Parameters = ResblockParameters<Array>;

constexpr Elementwise plus{.function = Function::combine, .q = 1, .name = "resblock"};
constexpr Elementwise times{.function = Function::mul, .name = "resblock"};

/// Checks whichever of the parameters, or of their gradients, are present.
void check_shapes(const Check& check, const Array& x, int64_t out, const Parameters& p) {
  const int64_t in = x.size(1);
  check.parameter("gamma1", p.gamma1, {in}, x);
  check.parameter("beta1", p.beta1, {in}, x);
  check.parameter("weight1", p.weight1, {out, in, 3, 3}, x);
  check.parameter("bias1", p.bias1, {out}, x);
  check.parameter("gamma2", p.gamma2, {out}, x);
  check.parameter("beta2", p.beta2, {out}, x);
  check.parameter("weight2", p.weight2, {out, out, 3, 3}, x);
  check.parameter("bias2", p.bias2, {out}, x);
  check.parameter("skip_weight", p.skip_weight, {out, in, 1, 1}, x);
  check.parameter("skip_bias", p.skip_bias, {out}, x);
  for (const auto& [name, values] : {std::pair{"shift", &p.shift},
                                     {"norm_scale", &p.norm_scale},
                                     {"norm_shift", &p.norm_shift}}) {
    const Shape& shape = values->shape();
    check.that(
        !*values || shape == Shape{x.size(0), out} || shape == Shape{1, out} || shape == Shape{out},
        "{} must be ({}, {}), (1, {}) or ({}), but is {}", name, x.size(0), out, out, out, shape);
    // These come from the time embedding, and so may be activations.
    const bool is_activation = values->dtype() == x.dtype();
    check.typed(name, *values, is_activation ? x.dtype() : full_precision(x.dtype()), x);
  }
}

/// Checks the arguments, and returns the result's shape.
Shape result_shape(const Array& x, const Parameters& p, const ResblockOptions& options) {
  const Check check("resblock");
  check.floats("x", x, 4);
  check.floats("weight1", p.weight1, 4);
  check.that(p.gamma1 && p.beta1 && p.gamma2 && p.beta2 && p.weight2,
             "gamma1, beta1, gamma2, beta2 and weight2 are required, but one is absent");
  const int64_t out = p.weight1.size(0);
  check.that(out > 0 && x.shape().slice(1, 4).numel() > 0,
             "x {} may be empty only in its batch, and weight1 {} not at all", x, p.weight1);
  check_shapes(check, x, out, p);
  check.that(p.skip_weight || out == x.size(1), "going from {} channels to {} needs a skip_weight",
             x.size(1), out);
  check.that(p.skip_weight || !p.skip_bias, "skip_bias needs a skip_weight");
  check.that(options.groups > 0 && x.size(1) % options.groups == 0 && out % options.groups == 0,
             "{} groups must divide both the {} input and the {} output channels", options.groups,
             x.size(1), out);
  check.that(options.eps >= 0, "eps must not be negative, but is {}", options.eps);
  check.that(options.dropout >= 0 && options.dropout <= 1, "dropout must be from 0 to 1, but is {}",
             options.dropout);
  return {x.size(0), out, x.size(2), x.size(3)};
}

Array precise(const Array& x) { return to(x, full_precision(x.dtype())); }

Array sum_of_present(const Array& a, const Array& b) {
  if (a && b) return elementwise(plus, precise(a), precise(b));
  return precise(a ? a : b);
}

/// Half of the block: group norm, SiLU, dropout and a 3x3 convolution.
struct Stage {
  Array x;
  Normalization norm;
  Array weight;
  double dropout = 0;
  Draw draw = {};

  Array activation() const {
    const Array active = group_normalize(x, norm);
    return dropout > 0 ? kernels::dropout(active, draw, dropout) : active;
  }

  void forward(const Array& bias, const Array& residual, const Array& y) const {
    const Array biases = for_each_sample(bias, x);
    if (dropout == 0 && slots::normalized_conv_forward.try_tuned(
                            as_volume(x), norm, as_volume(weight), biases,
                            residual ? as_volume(residual) : residual, as_volume(y))) {
      return;
    }
    if (residual && residual.storage() != y.storage()) copy(residual, y);
    slots::conv_forward(as_volume(activation()), as_volume(weight), biases, same_size_3x3,
                        {as_volume(y), residual.defined()});
  }

  void backward_weight(const Array& dy, const Array& dweight) const {
    if (!dweight) return;
    if (dropout == 0 && slots::normalized_conv_weight_gradient.try_tuned(
                            as_volume(x), norm, as_volume(dy), as_volume(dweight))) {
      return;
    }
    conv_backward_weight(activation(), dy, {.padding = 1}, dweight);
  }

  /// The gradient of the norm's activated result, in `room` if that lies as x does, but elsewhere.
  Array backward_activation(const Array& dy, const Array& room = {}) const {
    const bool fits = room && room.strides() == x.strides() && room.bytes() != x.bytes();
    Array gradient = fits ? room : Array::empty_like(x);
    conv_backward_input(dy, weight, {.padding = 1}, gradient);
    if (dropout > 0) dropout_backward(gradient, draw, dropout, gradient);
    return gradient;
  }
};

Stage first_stage(const Array& x, const Parameters& p, const Moments& moments) {
  return {.x = x,
          .norm = {moments, for_each_sample(p.gamma1, x), for_each_sample(p.beta1, x), true},
          .weight = p.weight1};
}

/// values (1 + norm_scale), which is how the scale folds into the second norm's gamma and beta.
Array scaled(const Array& values, const Parameters& p) {
  if (!p.norm_scale) return values;
  return elementwise(times, values, elementwise({.q = 1}, precise(p.norm_scale)));
}

Stage second_stage(const ResblockState& state, const Parameters& p, double dropout,
                   const Draw& draw) {
  const Array h = to_channels_last(state.hidden);
  const Array bias = sum_of_present(scaled(p.beta2, p), p.norm_shift);
  return {.x = h,
          .norm = {state.norm2, for_each_sample(scaled(p.gamma2, p), h), for_each_sample(bias, h),
                   true},
          .weight = p.weight2,
          .dropout = dropout,
          .draw = draw};
}

ResblockState compute_state(const Array& x, const Parameters& p, const ResblockOptions& options,
                            const Shape& shape) {
  ResblockState state{.hidden = empty_channels_last(shape, x),
                      .norm1 = group_moments(x, options.groups, options.eps)};
  if (x.numel() > 0) {
    first_stage(x, p, state.norm1).forward(sum_of_present(p.bias1, p.shift), {}, state.hidden);
  }
  state.norm2 = group_moments(state.hidden, options.groups, options.eps);
  return state;
}

/// Adds per-sample gradients (N, C) to a gradient that may be shared by all samples.
void accumulate(const Array& per_sample, const Array& gradient) {
  if (!gradient) return;
  sum_to(to(per_sample, gradient.dtype()), {gradient, true});
}

/// Adds the sums of dy over its pixels to two gradients.
void backward_biases(const Array& dy, const Array& first, const Array& second) {
  if (!first && !second) return;
  const Array sums = Array::empty(dy.shape().slice(0, 2), full_precision(dy.dtype()), dy.device());
  sum_to(dy, sums.unsqueeze(2).unsqueeze(2));
  accumulate(sums, first);
  accumulate(sums, second);
}

void backward_second_affine(const AffineGradients& affine, const Parameters& p,
                            const Parameters& d) {
  accumulate(scaled(affine.weight, p), d.gamma2);
  accumulate(scaled(affine.bias, p), d.beta2);
  accumulate(affine.bias, d.norm_shift);
  if (!d.norm_scale) return;
  accumulate(elementwise(times, affine.weight, p.gamma2), d.norm_scale);
  accumulate(elementwise(times, affine.bias, p.beta2), d.norm_scale);
}

void check_state(const Check& check, const ResblockState& state, const Array& dy, int64_t groups) {
  check.activation("the state's hidden", state.hidden, dy.shape(), dy);
  for (const Array& moment :
       {state.norm1.mean, state.norm1.rstd, state.norm2.mean, state.norm2.rstd}) {
    check.present("each moment of the state", moment);
    check.parameter("each moment of the state", moment, {dy.size(0), groups}, dy);
  }
}

}  // namespace

ResblockResult resblock(const Array& x_given, const Parameters& p, const ResblockOptions& options,
                        const Draw& draw) {
  const Shape shape = result_shape(x_given, p, options);
  const Array x = to_channels_last(x_given);
  ResblockResult result{.state = compute_state(x, p, options, shape)};
  result.y = p.skip_weight ? conv(x, p.skip_weight, p.skip_bias, {}) : Array::empty_like(x);
  if (x.numel() > 0) {
    second_stage(result.state, p, options.dropout, draw)
        .forward(p.bias2, p.skip_weight ? result.y : x, result.y);
  }
  return result;
}

void resblock_backward(const Array& x_given, const Parameters& p, const ResblockOptions& options,
                       const Array& dy, const Gradient& dx, const Parameters& d,
                       const ResblockState& kept_state, const Draw& draw) {
  const Check check("resblock");
  const Shape shape = result_shape(x_given, p, options);
  check.incoming(dy, shape, x_given);
  check.gradient("dx", dx, x_given);
  check_shapes(check, x_given, shape[1], d);
  if (kept_state.hidden) check_state(check, kept_state, dy, options.groups);
  if (x_given.numel() == 0) return;

  const Array x = to_channels_last(x_given);
  const ResblockState state = kept_state.hidden ? kept_state : compute_state(x, p, options, shape);
  const Stage first = first_stage(x, p, state.norm1);
  const Stage second = second_stage(state, p, options.dropout, draw);

  backward_biases(dy, d.bias2, d.skip_bias);
  conv_backward_weight(x, dy, {}, d.skip_weight);
  second.backward_weight(dy, d.weight2);

  const bool needs_first_norm = dx || d.gamma1 || d.beta1;
  const bool needs_dh = needs_first_norm || d.weight1 || d.bias1 || d.shift;
  if (!needs_dh && !d.gamma2 && !d.beta2 && !d.norm_scale && !d.norm_shift) return;
  const Array dh = second.backward_activation(dy);
  backward_second_affine(
      group_normalize_backward(second.x, second.norm, dh, needs_dh ? dh : Array()), p, d);
  backward_biases(dh, d.bias1, d.shift);
  first.backward_weight(dh, d.weight1);

  if (!needs_first_norm) return;
  const Array dactive = first.backward_activation(dh, dx.add ? Array() : dx.array);
  const AffineGradients affine = group_normalize_backward(x, first.norm, dactive, dx);
  accumulate(affine.weight, d.gamma1);
  accumulate(affine.bias, d.beta1);
  if (p.skip_weight) {
    conv_backward_input(dy, p.skip_weight, {}, {dx.array, true});
  } else {
    assign(dy, {dx.array, true});
  }
}

}  // namespace tapegrad::kernels
