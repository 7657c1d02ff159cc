#include "tapegrad/autograd/ops/conv.h"

#include "autograd/onnx/tracer.h"
#include "autograd/ops/tangents.h"
#include "kernels/checks.h"
#include "tapegrad/autograd/ops/activations.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/upsample_conv.h"

namespace tapegrad {
namespace {

Tensor conv(const char* op, int rank, const Tensor& x, const Tensor& weight, const Tensor& bias,
            const ConvOptions& options) {
  onnx::Tracer::note_arguments(options);
  kernels::Check(op).floats("x", x.array(), rank + 2);
  const Array y = kernels::conv(x.array(), weight.array(), bias.array(), options);
  ConvOptions linear = options;
  linear.relu = false;
  const auto unfused = [=](Inputs in) {
    return std::vector{relu(conv(op, rank, in[0], in[1], in[2], linear))};
  };
  return record(
      op, y, {x, weight, bias},
      [x = save(x), weight = save(weight), active = save(options.relu ? y : Array()), options](
          Array dy, Gradients& dx) {
        if (options.relu) {
          const Array passed = Array::empty_like(*active);
          kernels::elementwise_backward({.function = kernels::Function::relu}, *active, {}, dy,
                                        passed);
          dy = passed;
        }
        if (dx.wanted(0)) kernels::conv_backward_input(dy, *weight, options, dx[0]);
        if (dx.wanted(1)) kernels::conv_backward_weight(*x, dy, options, dx.accumulator(1));
        kernels::conv_backward_bias(dy, dx.accumulator(2));
      },
      options.relu ? tangent_of(unfused)
                   : tangents::of_convolution([=](const Tensor& a, const Tensor& b) {
                       return conv(op, rank, a, b, {}, options);
                     }));
}

Tensor conv_transpose(const char* op, int rank, const Tensor& x, const Tensor& weight,
                      const Tensor& bias, const ConvTransposeOptions& options) {
  onnx::Tracer::note_arguments(options);
  kernels::Check(op).floats("x", x.array(), rank + 2);
  return record(
      op, kernels::conv_transpose(x.array(), weight.array(), bias.array(), options),
      {x, weight, bias},
      [x = save(x), weight = save(weight), options](const Array& dy, Gradients& dx) {
        if (dx.wanted(0)) kernels::conv_transpose_backward_input(dy, *weight, options, dx[0]);
        if (dx.wanted(1))
          kernels::conv_transpose_backward_weight(*x, dy, options, dx.accumulator(1));
        kernels::conv_backward_bias(dy, dx.accumulator(2));
      },
      tangents::of_convolution([=](const Tensor& a, const Tensor& b) {
        return conv_transpose(op, rank, a, b, {}, options);
      }));
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return conv("conv1d", 1, x, weight, bias, options);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return conv("conv2d", 2, x, weight, bias, options);
}

Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return conv("conv3d", 3, x, weight, bias, options);
}

Tensor upsample_conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return record(
      "upsample_conv2d", kernels::upsample_conv2d(x.array(), weight.array(), bias.array()),
      {x, weight, bias},
      [x = save(x), weight = save(weight)](const Array& dy, Gradients& dx) {
        kernels::upsample_conv2d_backward(*x, *weight, dy, dx[0], dx.accumulator(1),
                                          dx.accumulator(2));
      },
      tangents::of_convolution(
          [](const Tensor& a, const Tensor& b) { return upsample_conv2d(a, b, {}); }));
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return conv_transpose("conv_transpose1d", 1, x, weight, bias, options);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return conv_transpose("conv_transpose2d", 2, x, weight, bias, options);
}

}  // namespace tapegrad
