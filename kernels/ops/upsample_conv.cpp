#include "tapegrad/kernels/upsample_conv.h"

#include "kernels/checks.h"
#include "kernels/order.h"
#include "kernels/slots/upsample_conv.h"
#include "tapegrad/kernels/conv.h"
#include "tapegrad/kernels/resample.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(upsample_conv_forward);
TAPEGRAD_SLOT(upsample_conv_input_gradient);
TAPEGRAD_SLOT(upsample_conv_weight_gradient);

namespace {

/// Checks the arguments, and returns the result's shape.
Shape upsampled_shape(const Check& check, const Array& x, const Array& weight) {
  check.floats("x", x, 4);
  check.floats("weight", weight, 4);
  check.that(weight.size(0) > 0 && x.shape().slice(1, 4).numel() > 0,
             "x {} may be empty only in its batch, and weight {} not at all", x, weight);
  check.parameter("weight", weight, {weight.size(0), x.size(1), 3, 3}, x);
  return {x.size(0), weight.size(0), 2 * x.size(2), 2 * x.size(3)};
}

}  // namespace

Array upsample_conv2d(const Array& x, const Array& weight, const Array& bias) {
  const Check check("upsample_conv2d");
  const Shape shape = upsampled_shape(check, x, weight);
  check.parameter("bias", bias, {shape[1]}, x);
  Array y = empty_channels_last(shape, x);
  if (y.numel() == 0) return y;
  const Array biases = bias ? bias.expand(shape.slice(0, 2)) : bias;
  if (!slots::upsample_conv_forward.try_tuned(as_volume(x), as_volume(weight), biases,
                                              as_volume(y))) {
    slots::conv_forward(as_volume(upsample_nearest_2x(x)), as_volume(weight), biases, same_size_3x3,
                        as_volume(y));
  }
  return y;
}

void upsample_conv2d_backward(const Array& x, const Array& weight, const Array& dy,
                              const Gradient& dx, const Array& dweight, const Array& dbias) {
  const Check check("upsample_conv2d");
  check.incoming(dy, upsampled_shape(check, x, weight), x);
  check.gradient("dx", dx, x);
  check.parameter("dweight", dweight, weight.shape(), x);
  check.parameter("dbias", dbias, {weight.size(0)}, x);
  if (x.numel() == 0) return;

  conv_backward_bias(dy, dbias);
  if (dweight && !slots::upsample_conv_weight_gradient.try_tuned(as_volume(x), as_volume(dy),
                                                                 as_volume(dweight))) {
    conv_backward_weight(upsample_nearest_2x(x), dy, {.padding = 1}, dweight);
  }
  if (dx && !slots::upsample_conv_input_gradient.try_tuned(as_volume(dy), as_volume(weight),
                                                           {as_volume(dx.array), dx.add})) {
    const Array wide = empty_channels_last({x.size(0), x.size(1), dy.size(2), dy.size(3)}, x);
    conv_backward_input(dy, weight, {.padding = 1}, wide);
    upsample_nearest_2x_backward(wide, dx);
  }
}

}  // namespace tapegrad::kernels
