#include "tapegrad/kernels/stft.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/checks.h"
#include "kernels/slots/stft.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/elementwise.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(rfft);
TAPEGRAD_SLOT(irfft);
TAPEGRAD_SLOT(hann_window);
TAPEGRAD_SLOT(split_frames);
TAPEGRAD_SLOT(overlap_add);
TAPEGRAD_SLOT(weigh_bins);
TAPEGRAD_SLOT(magnitude);
TAPEGRAD_SLOT(magnitude_backward);

namespace {

constexpr int64_t largest_frame = int64_t{1} << 24U;

/// The checked options of one transform, and its steps. These work on signals (N, samples) and
/// spectra (N, frames, bins, 2), in full precision.
class Transform {
 public:
  Transform(const char* op, const StftOptions& options, const Array& like)
      : check_(op),
        n_(options.n_fft),
        hop_(options.hop != 0 ? options.hop : std::max<int64_t>(n_ / 4, 1)),
        win_length_(options.win_length != 0 ? options.win_length : n_),
        padding_(options.center ? n_ / 2 : 0),
        reflect_(options.pad_mode == PadMode::reflect) {
    check_.floats("the input", like);
    check_.that(n_ >= 2 && n_ <= largest_frame, "n_fft must be from 2 to {}, but is {}",
                largest_frame, n_);
    check_.that(hop_ >= 1 && hop_ <= largest_frame, "hop must be from 1 to {}, but is {}",
                largest_frame, hop_);
    check_.that(win_length_ >= 1 && win_length_ <= n_,
                "win_length must be from 1 to n_fft ({}), but is {}", n_, win_length_);
    check_.that(reflect_ || options.pad_mode == PadMode::constant,
                "pad_mode must be reflect or constant");
    window_ = Array::empty({n_}, full_precision(like.dtype()), like.device());
    slots::hann_window(window_, win_length_);
  }

  /// The shape of the spectrum of x.
  Shape spectrum_shape(const Array& x) const {
    check_.that(x.dim() >= 1, "the signal must be (..., samples), but is a scalar");
    const int64_t least = std::max(n_ - (2 * padding_), reflect_ ? padding_ + 1 : 1);
    check_.that(x.size(-1) >= least, "n_fft {} needs at least {} samples, but the signal is {}", n_,
                least, x);
    Shape shape = x.shape().slice(0, x.dim() - 1);
    const int64_t frames = 1 + ((x.size(-1) + 2 * padding_ - n_) / hop_);
    for (const int64_t size : {bins(), frames, int64_t{2}}) shape.push_back(size);
    return shape;
  }

  /// The shape of the signal that `spectrum` is turned into.
  Shape signal_shape(const Array& spectrum, int64_t length) const {
    check_.that(spectrum.dim() >= 3 && spectrum.size(-3) == bins() && spectrum.size(-2) > 0 &&
                    spectrum.size(-1) == 2,
                "with n_fft {} the spectrum must be (..., {}, frames, 2), but is {}", n_, bins(),
                spectrum);
    check_.that(hop_ < win_length_, "the windows must overlap, but hop is {} and win_length {}",
                hop_, win_length_);
    Shape shape = spectrum.shape().slice(0, spectrum.dim() - 3);
    shape.push_back(length >= 0 ? length : n_ + (hop_ * (spectrum.size(-2) - 1)) - (2 * padding_));
    require_invertible(spectrum.size(-2), shape[shape.size() - 1]);
    return shape;
  }

  Array as_signals(const Array& x) const {
    return reshape(to(x, window_.dtype()), {x.shape().slice(0, x.dim() - 1).numel(), x.size(-1)});
  }

  Array as_spectra(const Array& z) const {
    return reshape(to(z, window_.dtype()).transpose(-2, -3),
                   {z.shape().slice(0, z.dim() - 3).numel(), z.size(-2), bins(), 2});
  }

  Array analyse(const Array& signals, int64_t count, bool reflect) const {
    const Array frames = empty({signals.size(0), count, n_});
    const Array spectra = empty({signals.size(0), count, bins(), 2});
    const int64_t rows = signals.size(0) * count;
    if (rows == 0) return spectra;
    slots::split_frames(signals, window_, {hop_, padding_, reflect}, frames);
    slots::rfft(frames.view({rows, n_}), spectra.view({rows, bins(), 2}));
    return spectra;
  }

  /// A bin other than 0 and n / 2 stands for its mirror image too, so its weight differs.
  Array weigh(const Array& spectra, double real, double complex) const {
    const Array weighed = empty(spectra.shape());
    slots::weigh_bins(spectra, n_, real, complex, weighed);
    return weighed;
  }

  /// Overwrites `spectra`.
  Array synthesise(const Array& spectra, int64_t length, bool reflect) const {
    const Array frames = empty({spectra.size(0), spectra.size(1), n_});
    const Array signals = empty({spectra.size(0), length});
    if (signals.numel() == 0) return signals;
    const int64_t rows = spectra.size(0) * spectra.size(1);
    slots::irfft(spectra.view({rows, bins(), 2}), frames.view({rows, n_}));
    slots::overlap_add(frames, window_, {hop_, padding_, reflect}, signals);
    return signals;
  }

  /// Divides by n and by the overlapping squared windows, which makes synthesis undo analysis.
  Array level(const Array& signals, int64_t count) const {
    const Array envelope = empty({1, signals.size(1)});
    slots::overlap_add(window_.expand({1, count, n_}), window_, {hop_, padding_, false}, envelope);
    const auto n = static_cast<double>(n_);
    elementwise_into({.p = n, .q = n * 1e-18}, envelope, {}, envelope);
    return elementwise({.function = Function::div}, signals, envelope);
  }

  bool reflects() const { return reflect_; }
  const Check& check() const { return check_; }

 private:
  /// The squared windows of the two frames around a position, which counts the padding.
  double overlap_at(int64_t position, int64_t frames) const {
    const int64_t start = (n_ - win_length_) / 2;
    const int64_t before = std::clamp<int64_t>((position - (n_ / 2)) / hop_, 0, frames - 1);
    double sum = 0;
    for (int64_t frame = before; frame < std::min(before + 2, frames); ++frame) {
      const int64_t j = std::clamp<int64_t>(position - (frame * hop_) - start, 0, win_length_);
      sum += std::pow(
          std::sin(std::numbers::pi * static_cast<double>(j) / static_cast<double>(win_length_)),
          4);
    }
    return sum;
  }

  /// The overlap is least at the ends and midway between two frames. The limit is PyTorch's.
  void require_invertible(int64_t frames, int64_t length) const {
    const int64_t end = padding_ + std::min(length, n_ + (hop_ * (frames - 1)) - padding_);
    const int64_t midway = ((n_ - win_length_) / 2) + ((win_length_ + hop_) / 2);
    for (const int64_t position : {padding_, midway, end - 1}) {
      if (position < padding_ || position >= end) continue;
      check_.that(overlap_at(position, frames) >= 1e-11,
                  "the windows are all but 0 at sample {}, so it cannot be recovered; use {}",
                  position - padding_, padding_ == 0 ? "center = true" : "a smaller hop or length");
    }
  }

  int64_t bins() const { return (n_ / 2) + 1; }
  Array empty(const Shape& shape) const {
    return Array::empty(shape, window_.dtype(), window_.device());
  }

  Check check_;
  int64_t n_;
  int64_t hop_;
  int64_t win_length_;
  int64_t padding_;
  bool reflect_;
  Array window_;
};

/// Spectra (N, frames, bins, 2) as `shape`, which is (..., bins, frames, 2).
Array as_shape(const Array& spectra, Shape shape) {
  std::swap(shape[shape.size() - 2], shape[shape.size() - 3]);
  return spectra.view(shape).transpose(-2, -3);
}

void check_pairs(const Check& check, const Array& z) {
  check.floats("z", z);
  check.that(z.dim() >= 1 && z.size(-1) == 2, "z must be (..., 2), but is {}", z);
}

}  // namespace

Array stft(const Array& x, const StftOptions& options) {
  const Transform transform("stft", options, x);
  const Shape shape = transform.spectrum_shape(x);
  const int64_t count = shape[shape.size() - 2];
  return as_shape(transform.analyse(transform.as_signals(x), count, transform.reflects()), shape);
}

void stft_backward(const Array& dy, const StftOptions& options, const Gradient& dx) {
  if (!dx) return;
  const Transform transform("stft_backward", options, dx.array);
  transform.check().present("dy", dy);
  transform.check().parameter("dy", dy, transform.spectrum_shape(dx.array), dx.array);
  const Array spectra = transform.weigh(transform.as_spectra(dy), 1, 0.5);
  const Array signals = transform.synthesise(spectra, dx.array.size(-1), transform.reflects());
  assign(signals.view(dx.array.shape()), dx);
}

Array istft(const Array& spectrum, const StftOptions& options, int64_t length) {
  const Transform transform("istft", options, spectrum);
  const Shape shape = transform.signal_shape(spectrum, length);
  const Array spectra = transform.weigh(transform.as_spectra(spectrum), 1, 1);
  const Array signals = transform.synthesise(spectra, shape[shape.size() - 1], false);
  return reshape(transform.level(signals, spectrum.size(-2)), shape);
}

void istft_backward(const Array& dy, const StftOptions& options, const Gradient& dspectrum) {
  if (!dspectrum) return;
  const Array& like = dspectrum.array;
  const Transform transform("istft_backward", options, like);
  transform.check().that(dy && dy.dim() >= 1, "dy must be (..., samples), but is {}", dy);
  transform.check().parameter("dy", dy, transform.signal_shape(like, dy.size(-1)), like);
  const Array signals = transform.level(transform.as_signals(dy), like.size(-2));
  const Array spectra = transform.analyse(signals, like.size(-2), false);
  assign(as_shape(transform.weigh(spectra, 1, 2), like.shape()), dspectrum);
}

Array magnitude(const Array& z) {
  check_pairs(Check("magnitude"), z);
  const Array y = Array::empty_like(z.select(-1, 0));
  slots::magnitude(z, y);
  return y;
}

void magnitude_backward(const Array& z, const Array& y, const Array& dy, const Gradient& dz) {
  if (!dz) return;
  const Check check("magnitude_backward");
  check_pairs(check, z);
  check.present("y", y);
  check.activation("y", y, z.shape().slice(0, z.dim() - 1), z);
  check.incoming(dy, y.shape(), z);
  check.gradient("dz", dz, z);
  slots::magnitude_backward(z, y, dy, dz);
}

}  // namespace tapegrad::kernels
