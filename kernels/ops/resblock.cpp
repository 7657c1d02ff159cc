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

/// A CPU normalises as it convolves, and again for the backward. A GPU has time for neither: it
/// keeps both activations, and leaves the shift to the second norm, where it costs nothing.
bool keeps_activations(const Array& x) { return x.device() == cuda; }

/// Half of the block: group norm, SiLU, dropout and a 3x3 convolution.
struct Stage {
  Array x;
  Normalization norm;
  Array weight;
  /// The convolution's input, if it was kept.
  Array kept = {};
  double dropout = 0;
  Draw draw = {};

  Array dropped(const Array& active) const {
    return dropout > 0 ? kernels::dropout(active, draw, dropout) : active;
  }

  Array activation() const { return kept ? kept : dropped(group_normalize(x, norm)); }

  /// Fills the moments.
  void measure(double eps) {
    if (!keeps_activations(x)) return measure_groups(x, eps, norm.moments);
    kept = dropped(measure_and_normalize(x, eps, norm));
  }

  void forward(double eps, const Array& bias, const Array& residual, const Array& y) {
    measure(eps);
    const ConvEpilogue epilogue = {for_each_sample(bias, x),
                                   residual ? as_volume(residual) : residual};
    if (dropout == 0 &&
        slots::normalized_conv_forward.try_tuned(as_volume(x), norm, as_volume(weight),
                                                 epilogue.bias, epilogue.residual, as_volume(y))) {
      return;
    }
    convolve(as_volume(activation()), as_volume(weight), same_size_3x3, epilogue, as_volume(y));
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

Stage first_stage(const Array& x, const ResblockState& state, const Parameters& p) {
  return {.x = x,
          .norm = {state.norm1, for_each_sample(p.gamma1, x), for_each_sample(p.beta1, x), true},
          .weight = p.weight1,
          .kept = state.active1};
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
                   true, keeps_activations(h) ? for_each_sample(p.shift, h) : Array()},
          .weight = p.weight2,
          .kept = state.active2,
          .dropout = dropout,
          .draw = draw};
}

/// All but the second norm's moments and activation.
ResblockState first_half(const Array& x, const Parameters& p, const ResblockOptions& options,
                         const Shape& shape) {
  ResblockState state{.hidden = empty_channels_last(shape, x),
                      .norm1 = empty_moments(x, options.groups),
                      .norm2 = empty_moments(x, options.groups)};
  if (x.numel() == 0) return state;
  Stage first = first_stage(x, state, p);
  first.forward(options.eps, keeps_activations(x) ? p.bias1 : sum_of_present(p.bias1, p.shift), {},
                state.hidden);
  state.active1 = first.kept;
  return state;
}

/// Adds per-sample gradients (N, C) to a gradient that may be shared by all samples.
void accumulate(const Array& per_sample, const Array& gradient) {
  if (!gradient) return;
  if (gradient.shape() == per_sample.shape()) return assign(per_sample, {gradient, true});
  sum_to(to(per_sample, gradient.dtype()), {gradient, true});
}

/// Adds the sums of dy over its pixels to two gradients.
void backward_biases(const Array& dy, const Array& first, const Array& second) {
  if (!first && !second) return;
  Array sums = dy.select(3, 0).select(2, 0);
  if (sums.numel() < dy.numel() || is_half(dy.dtype())) {
    sums = Array::empty(sums.shape(), full_precision(dy.dtype()), dy.device());
    sum_to(dy, sums.unsqueeze(2).unsqueeze(2));
  }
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

void check_state(const Check& check, const ResblockState& state, const Array& x, const Array& dy,
                 int64_t groups) {
  check.activation("the state's hidden", state.hidden, dy.shape(), dy);
  check.activation("the state's active1", state.active1, x.shape(), x);
  check.activation("the state's active2", state.active2, dy.shape(), dy);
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
  ResblockResult result{.state = first_half(x, p, options, shape)};
  result.y = p.skip_weight ? conv(x, p.skip_weight, p.skip_bias, {}) : Array::empty_like(x);
  if (x.numel() > 0) {
    Stage second = second_stage(result.state, p, options.dropout, draw);
    second.forward(options.eps, p.bias2, p.skip_weight ? result.y : x, result.y);
    result.state.active2 = second.kept;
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
  if (kept_state.hidden) check_state(check, kept_state, x_given, dy, options.groups);
  if (x_given.numel() == 0) return;

  const Array x = to_channels_last(x_given);
  const ResblockState state = kept_state.hidden ? kept_state : first_half(x, p, options, shape);
  const Stage first = first_stage(x, state, p);
  Stage second = second_stage(state, p, options.dropout, draw);
  if (!kept_state.hidden) second.measure(options.eps);

  backward_biases(dy, d.bias2, d.skip_bias);
  conv_backward_weight(x, dy, {}, d.skip_weight);
  second.backward_weight(dy, d.weight2);

  const bool needs_first_norm = dx || d.gamma1 || d.beta1;
  const bool needs_dh = needs_first_norm || d.weight1 || d.bias1 || d.shift;
  if (!needs_dh && !d.gamma2 && !d.beta2 && !d.norm_scale && !d.norm_shift) return;
  const Array dh = second.backward_activation(dy);
  const AffineGradients second_affine =
      group_normalize_backward(second.x, second.norm, dh, needs_dh ? dh : Array());
  backward_second_affine(second_affine, p, d);
  backward_biases(second_affine.shift ? second_affine.shift.unsqueeze(2).unsqueeze(2) : dh, d.bias1,
                  d.shift);
  first.backward_weight(dh, d.weight1);

  if (!needs_first_norm) return;
  // On a GPU the skip's gradient comes first, so that it runs beside the others.
  const bool skip_leads = p.skip_weight && keeps_activations(x);
  if (skip_leads) conv_backward_input(dy, p.skip_weight, {}, dx);
  const Gradient rest = {dx.array, dx.add || skip_leads};
  const Array dactive = first.backward_activation(dh, rest.add ? Array() : dx.array);
  const AffineGradients affine =
      group_normalize_backward(x, first.norm, dactive, rest, p.skip_weight ? Array() : dy);
  accumulate(affine.weight, d.gamma1);
  accumulate(affine.bias, d.beta1);
  if (p.skip_weight && !skip_leads) conv_backward_input(dy, p.skip_weight, {}, {dx.array, true});
}

}  // namespace tapegrad::kernels
