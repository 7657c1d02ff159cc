#pragma once

#include "kernels/kernel.h"

// All arrays here are float32 or float64.

namespace tapegrad::kernels {

/// Element j of frame i is sample i * hop + j - padding of the signal. Beyond its ends the signal
/// is mirrored if `reflect` is set, and else 0.
struct Framing {
  int64_t hop = 1;
  int64_t padding = 0;
  bool reflect = false;
};

namespace slots {

/// (frames, spectra): contiguous (rows, n) to contiguous (rows, n / 2 + 1, 2), unscaled.
extern constinit Kernel<Array> rfft;
/// (spectra, frames): n times the inverse of rfft. It may overwrite `spectra`, whose bins 0 and
/// n / 2 are real.
extern constinit Kernel<Array> irfft;

/// (window, length): a periodic Hann window of `length` in the middle of zeros.
extern constinit Kernel<int64_t> hann_window;
/// (x, window, framing, frames): x is (N, samples), and the windowed frames are (N, count, n).
extern constinit Kernel<Array, Framing, Array> split_frames;
/// (frames, window, framing, x): the adjoint of split_frames.
extern constinit Kernel<Array, Framing, Gradient> overlap_add;
/// (spectra, n, real, complex, out): scales the bins 0 and n / 2 of (N, count, n / 2 + 1, 2) by
/// `real`, dropping their imaginary parts, and the others by `complex`.
extern constinit Kernel<int64_t, double, double, Array> weigh_bins;

/// (z, y)
extern constinit Kernel<Array> magnitude;
/// (z, y, dy, dz)
extern constinit Kernel<Array, Array, Gradient> magnitude_backward;

}  // namespace slots
}  // namespace tapegrad::kernels
