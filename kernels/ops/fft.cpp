#include "tapegrad/kernels/fft.h"

#include "kernels/dims.h"
#include "kernels/slots/stft.h"
#include "tapegrad/kernels/copy.h"

// Each transform is the other's adjoint, but for the bins that stand for their mirror image too.
// So these two weigh the real bins, 0 and n / 2, apart from the complex ones.

namespace tapegrad::kernels {
namespace {

int64_t bins_of_length(const Check& check, int64_t n) {
  constexpr int64_t longest = int64_t{1} << 27U;
  check.that(n >= 1 && n <= longest, "n must be from 1 to {}, but is {}", longest, n);
  return (n / 2) + 1;
}

void check_precise(const Check& check, std::string_view name, const Array& x) {
  check.floats(name, x);
  check.typed(name, x, full_precision(x.dtype()), x);
}

Array to_spectrum(const Check& check, const Array& x, int dim, double real, double complex) {
  check_precise(check, "the signal", x);
  dim = check.dim(dim, x);
  const int64_t n = x.size(dim);
  const int64_t bins = bins_of_length(check, n);
  const int64_t rows = x.numel() / n;
  // A fresh copy is aligned as cuFFT wants it.
  const Array signals = Array::empty(x.transpose(dim, -1).shape(), x.dtype(), x.device());
  copy(x.transpose(dim, -1), signals);
  const Array spectra = Array::empty({1, rows, bins, 2}, x.dtype(), x.device());
  if (rows > 0) slots::rfft(signals.view({rows, n}), spectra.select(0, 0));
  slots::weigh_bins(spectra, n, real, complex, spectra);
  Shape shape = with_size(signals.shape(), x.dim() - 1, bins);
  shape.push_back(2);
  return spectra.view(shape).transpose(dim, -2);
}

Array to_signal(const Check& check, const Array& z, int dim, int64_t n, double real,
                double complex) {
  check_precise(check, "the spectrum", z);
  const int64_t bins = bins_of_length(check, n);
  check.that(z.dim() >= 2 && z.size(-1) == 2, "the spectrum must be (..., 2), but is {}", z);
  dim = check.dim(dim, z.select(-1, 0));
  check.that(z.size(dim) == bins, "{} samples have {} bins, but the spectrum is {}", n, bins, z);
  const Array bins_last = z.transpose(dim, -2);
  const int64_t rows = z.numel() / (2 * bins);
  const Array spectra = Array::empty({1, rows, bins, 2}, z.dtype(), z.device());
  slots::weigh_bins(reshape(bins_last, spectra.shape()), n, real, complex, spectra);
  const Array signals = Array::empty({rows, n}, z.dtype(), z.device());
  if (rows > 0) slots::irfft(spectra.select(0, 0), signals);
  const Shape shape = with_size(bins_last.shape().slice(0, z.dim() - 1), z.dim() - 2, n);
  return signals.view(shape).transpose(dim, -1);
}

void assign_checked(const Check& check, const Array& gradient, const Gradient& dx) {
  check.gradient("the input's gradient", dx, gradient);
  assign(gradient, dx);
}

}  // namespace

Array rfft(const Array& x, int dim, double scale) {
  return to_spectrum(Check("rfft"), x, dim, scale, scale);
}

void rfft_backward(const Array& dy, int dim, double scale, const Gradient& dx) {
  if (!dx) return;
  const Check check("rfft_backward");
  assign_checked(check, to_signal(check, dy, dim, dx.array.size(dim), scale, scale / 2), dx);
}

Array irfft(const Array& spectrum, int dim, int64_t n, double scale) {
  return to_signal(Check("irfft"), spectrum, dim, n, scale, scale);
}

void irfft_backward(const Array& dy, int dim, double scale, const Gradient& dspectrum) {
  if (!dspectrum) return;
  const Check check("irfft_backward");
  assign_checked(check, to_spectrum(check, dy, dim, scale, 2 * scale), dspectrum);
}

}  // namespace tapegrad::kernels
