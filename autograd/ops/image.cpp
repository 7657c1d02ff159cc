#include "tapegrad/autograd/ops/image.h"

#include "autograd/onnx/tracer.h"
#include "tapegrad/autograd/record.h"

namespace tapegrad {

Tensor pixel_shuffle(const Tensor& x, int64_t factor) {
  onnx::Tracer::note_arguments(factor);
  return record(
      "pixel_shuffle", kernels::pixel_shuffle(x.array(), factor), {x},
      [factor](const Array& dy, Gradients& dx) {
        kernels::pixel_shuffle_backward(dy, factor, dx[0]);
      },
      linear_tangent([factor](const Tensor& v) { return pixel_shuffle(v, factor); }));
}

Tensor pixel_unshuffle(const Tensor& x, int64_t factor) {
  onnx::Tracer::note_arguments(factor);
  return record(
      "pixel_unshuffle", kernels::pixel_unshuffle(x.array(), factor), {x},
      [factor](const Array& dy, Gradients& dx) {
        kernels::pixel_unshuffle_backward(dy, factor, dx[0]);
      },
      linear_tangent([factor](const Tensor& v) { return pixel_unshuffle(v, factor); }));
}

Tensor spatial_merge_2x2(const Tensor& x, bool channel_major) {
  return record(
      "spatial_merge_2x2", kernels::spatial_merge_2x2(x.array(), channel_major), {x},
      [channel_major](const Array& dy, Gradients& dx) {
        kernels::spatial_merge_2x2_backward(dy, channel_major, dx[0]);
      },
      linear_tangent(
          [channel_major](const Tensor& v) { return spatial_merge_2x2(v, channel_major); }));
}

Tensor window_partition(const Tensor& x, int64_t window) {
  return record(
      "window_partition", kernels::window_partition(x.array(), window), {x},
      [window](const Array& dy, Gradients& dx) {
        kernels::window_partition_backward(dy, window, dx[0]);
      },
      linear_tangent([window](const Tensor& v) { return window_partition(v, window); }));
}

Tensor window_reverse(const Tensor& x, const Dims& size) {
  return record(
      "window_reverse", kernels::window_reverse(x.array(), size), {x},
      [](const Array& dy, Gradients& dx) { kernels::window_reverse_backward(dy, dx[0]); },
      linear_tangent([size](const Tensor& v) { return window_reverse(v, size); }));
}

Tensor image_normalize(const Tensor& x, const std::vector<double>& mean,
                       const std::vector<double>& deviation) {
  onnx::Tracer::note_arguments(mean, deviation);
  return record(
      "image_normalize", kernels::image_normalize(x.array(), mean, deviation), {x},
      [deviation](const Array& dy, Gradients& dx) {
        kernels::image_normalize_backward(dy, deviation, dx[0]);
      },
      linear_tangent([deviation](const Tensor& v) {
        return image_normalize(v, std::vector<double>(deviation.size()), deviation);
      }));
}

Tensor image_from_u8(const Tensor& pixels, const ImageFromU8Options& options) {
  return record("image_from_u8", kernels::image_from_u8(pixels.array(), options), {pixels},
                nullptr);
}

}  // namespace tapegrad
