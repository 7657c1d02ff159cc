#pragma once

#include "tapegrad/kernels/gradient.h"

// A signal has n entries in `dim`. Its spectrum has n / 2 + 1 there, and a last dimension of 2
// besides. Both are in full precision, and the plain sums of each transform are taken times
// `scale`.

namespace tapegrad::kernels {

Array rfft(const Array& x, int dim, double scale);
void rfft_backward(const Array& dy, int dim, double scale, const Gradient& dx);

Array irfft(const Array& spectrum, int dim, int64_t n, double scale);
void irfft_backward(const Array& dy, int dim, double scale, const Gradient& dspectrum);

}  // namespace tapegrad::kernels
