// The least squares of the Synthesiser's PhaseTracker, in ops that a graph can hold.

#include "autograd/onnx/tracer.h"
#include "nn/audio/spectra_grid.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::nn {
namespace {

struct Complex {
  Tensor re;
  Tensor im;

  Complex plus(const Complex& b) const { return {re + b.re, im + b.im}; }
  Complex times(const Complex& b) const {
    return {(re * b.re) - (im * b.im), (re * b.im) + (im * b.re)};
  }
  Complex times(const Tensor& real) const { return {re * real, im * real}; }
  /// Each bin takes the value of the one `by` below it, or 0.
  Complex shifted(int64_t by) const { return {pad(re, {by, -by}), pad(im, {by, -by})}; }
};

/// y[k] = x[k] + links[k] y[k - step], for a step of 1 or -1. Each round doubles the reach, so it
/// takes a few ops on all bins, and not a few on each.
Complex chained(Complex x, Complex links, int64_t step) {
  for (int64_t by = step; std::abs(by) < x.re.size(-1); by *= 2) {
    x = x.plus(links.times(x.shifted(by)));
    links = links.times(links.shifted(by));
  }
  return x;
}

/// From each bin's own weight, what the chain below adds to it.
Tensor chained_weights(onnx::Tracer& tracer, const Tensor& own, const Tensor& links) {
  const auto step = [](Inputs below, Inputs bin) {
    return std::vector{bin[0] + (bin[1] / (below[0] + bin[1]) * below[0])};
  };
  const Tensor start = ones({own.size(0), own.size(1)});
  return tracer.loop({start}, {own.permute({2, 0, 1}), links.permute({2, 0, 1})}, step)[0].permute(
      {1, 2, 0});
}

/// A frame has the pulls of its turns and its anchors, the links between its bins, and its shares.
std::vector<Tensor> next_phases(Inputs before, Inputs frame) {
  const Complex turned = Complex{before[0], before[1]}.times(Complex{frame[0], frame[1]});
  const Complex up = chained(turned.plus({frame[2], frame[3]}), {frame[4], frame[5]}, 1);
  const auto [re, im] = chained(up.times(frame[6]), Complex{frame[4], -frame[5]}.shifted(-1), -1);
  const Tensor gain = rsqrt((square(re) + square(im)).clamp(least_square));
  return {re * gain, im * gain};
}

}  // namespace

Tensor traced_phases(const PhaseCues& cues) {
  onnx::Tracer& tracer = *onnx::Tracer::current();
  const auto& [sizes, time_turns, frequency_turns, anchors, holds] = cues;
  const Tensor own = sizes * cat({sizes.slice(1, 0, 1), sizes.slice(1, 0, -1)}, 1);
  const Tensor held = own * holds;
  const Tensor links = sizes * pad(sizes, {1, -1});
  const Tensor shares = 1 / (chained_weights(tracer, own + held, links) + pad(links, {-1, 1}));
  const Tensor passed = links * pad(shares, {1, -1});
  // The first frame has the phases of a click.
  const Tensor turns = pad(time_turns.slice(1, 1), {0, 0, 1, 0});
  const Shape frame = {sizes.size(0), sizes.size(2)};
  const Tensor halves = arange(frame[1], sizes.options()) / 2;
  const Tensor click = (1 - (4 * (halves - floor(halves)))).expand(frame);

  std::vector<Tensor> frames = {own * cos(turns),
                                own * sin(turns),
                                held * anchors.select(3, 0),
                                held * anchors.select(3, 1),
                                passed * cos(frequency_turns),
                                passed * sin(frequency_turns),
                                shares};
  for (Tensor& part : frames) part = part.transpose(0, 1);
  return stack(tracer.loop({click, zeros(frame)}, frames, next_phases), 3).transpose(0, 1);
}

}  // namespace tapegrad::nn
