#include "tapegrad/autograd/ops/fft.h"

#include <cmath>

#include "autograd/onnx/tracer.h"
#include "kernels/dims.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/ops/shape.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/fft.h"

namespace tapegrad {
namespace {

/// x in full precision, with `size` entries in `dim`: the first ones, and then zeros.
Tensor fitted(const Tensor& x, int dim, int64_t size) {
  const Tensor precise = x.to(full_precision(x.dtype()));
  const int64_t missing = size - x.size(dim);
  if (missing <= 0) return missing == 0 ? precise : precise.narrow(dim, 0, size);
  return cat({precise, zeros(kernels::with_size(x.shape(), dim, missing), precise.options())}, dim);
}

/// The factor of the transform that goes in this direction.
double fft_scale(FftNorm norm, FftNorm direction, int64_t n) {
  const double inverse = 1 / static_cast<double>(n);
  if (norm == FftNorm::ortho) return std::sqrt(inverse);
  return norm == direction ? inverse : 1;
}

}  // namespace

Tensor rfft(const Tensor& x, const FftOptions& options) {
  const kernels::Check check("rfft");
  check.floats("x", x.array());
  const int dim = check.dim(options.dim, x.array());
  const int64_t n = options.n.value_or(x.size(dim));
  check.that(n >= 1, "n must be positive, but is {} for x {}", n, x.shape());
  const double scale = fft_scale(options.norm, FftNorm::forward, n);
  const Tensor signal = fitted(x, dim, n);
  onnx::Tracer::note_arguments(dim, scale);
  return record(
      "rfft", kernels::rfft(signal.array(), dim, scale), {signal},
      [dim, scale](const Array& dy, Gradients& dx) {
        kernels::rfft_backward(dy, dim, scale, dx[0]);
      },
      linear_tangent([options](const Tensor& v) { return rfft(v, options); }));
}

Tensor irfft(const Tensor& spectrum, const FftOptions& options) {
  const kernels::Check check("irfft");
  check.floats("the spectrum", spectrum.array());
  check.that(spectrum.dim() >= 2 && spectrum.size(-1) == 2,
             "the spectrum must be (..., bins, 2), but is {}", spectrum.shape());
  const int dim = checked_dim("irfft", options.dim, spectrum.dim() - 1);
  const int64_t n = options.n.value_or(2 * (spectrum.size(dim) - 1));
  check.that(n >= 1, "n must be positive, but is {} for the spectrum {}", n, spectrum.shape());
  const double scale = fft_scale(options.norm, FftNorm::backward, n);
  const Tensor bins = fitted(spectrum, dim, (n / 2) + 1);
  onnx::Tracer::note_arguments(dim, scale);
  return record(
      "irfft", kernels::irfft(bins.array(), dim, n, scale), {bins},
      [dim, scale](const Array& dy, Gradients& dx) {
        kernels::irfft_backward(dy, dim, scale, dx[0]);
      },
      linear_tangent([options, n](const Tensor& v) {
        return irfft(v, {.n = n, .dim = options.dim, .norm = options.norm});
      }));
}

}  // namespace tapegrad
