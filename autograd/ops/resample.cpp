#include "tapegrad/autograd/ops/resample.h"

#include "autograd/onnx/tracer.h"
#include "tapegrad/autograd/record.h"

namespace tapegrad {

Tensor resample1d(const Tensor& x, int64_t size, Interpolation mode) {
  onnx::Tracer::note_arguments(mode);
  return record(
      "resample1d", kernels::resample1d(x.array(), size, mode), {x},
      [mode](const Array& dy, Gradients& dx) { kernels::resample1d_backward(dy, mode, dx[0]); },
      linear_tangent([size, mode](const Tensor& v) { return resample1d(v, size, mode); }));
}

Tensor interp2d(const Tensor& x, const Dims& size, Interpolation mode) {
  onnx::Tracer::note_arguments(mode);
  return record(
      "interp2d", kernels::interp2d(x.array(), size, mode), {x},
      [mode](const Array& dy, Gradients& dx) { kernels::interp2d_backward(dy, mode, dx[0]); },
      linear_tangent([size, mode](const Tensor& v) { return interp2d(v, size, mode); }));
}

Tensor upsample_nearest_2x(const Tensor& x) {
  return record(
      "upsample_nearest_2x", kernels::upsample_nearest_2x(x.array()), {x},
      [](const Array& dy, Gradients& dx) { kernels::upsample_nearest_2x_backward(dy, dx[0]); },
      linear_tangent(upsample_nearest_2x));
}

Tensor upsample_bilinear_2x(const Tensor& x) {
  return record(
      "upsample_bilinear_2x", kernels::upsample_bilinear_2x(x.array()), {x},
      [](const Array& dy, Gradients& dx) { kernels::upsample_bilinear_2x_backward(dy, dx[0]); },
      linear_tangent(upsample_bilinear_2x));
}

Tensor downsample_avg_2x(const Tensor& x) {
  return record(
      "downsample_avg_2x", kernels::downsample_avg_2x(x.array()), {x},
      [](const Array& dy, Gradients& dx) { kernels::downsample_avg_2x_backward(dy, dx[0]); },
      linear_tangent(downsample_avg_2x));
}

}  // namespace tapegrad
