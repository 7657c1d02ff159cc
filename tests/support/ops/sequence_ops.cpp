// Ops that take in a whole line of values: Fourier transforms, sorting and recurrences.

#include "support/ops/descriptions.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::test {
namespace {

/// Lengths of every kind: as the input has it, odd, even, 1, and a prime.
FftOptions fft_options(Source& in) {
  using enum FftNorm;
  return {.n = in.turn<std::optional<int64_t>>({{}, 5, 8, 1, in.wide() ? 67 : 2, 6}),
          .dim = in.turn({-1, 1, 2, -2, -1}),
          .norm = in.turn({backward, ortho, forward, backward})};
}

Shape fft_shape(Source& in) { return {in.batch(), in.extent(), in.length()}; }

Results both(const Sorted& sorted) { return {sorted.values, sorted.indices}; }

struct RecurrentInputs {
  RecurrentInputs(Source& in, int64_t gates)
      : units(in.channels()), x(in.x({in.batch(), in.size(1, 4), in.size(1, 3)})) {
    weights = {in.parameter({gates * units, x.size(2)}), in.parameter({gates * units, units}),
               in.maybe_parameter({gates * units}), in.maybe_parameter({gates * units})};
  }

  Tensor maybe_state(Source& in) const {
    return in.size(0, 2) > 0 ? in.x({x.size(0), units}) : Tensor();
  }

  int64_t units;
  Tensor x;
  RecurrentWeights weights;
};

WaveNetStacks<Tensor> wavenet_stacks(Source& in, int64_t& context) {
  const auto width = [&] { return in.size(1, in.wide() ? 17 : 2); };
  const auto filter = [&](int64_t outputs, int64_t inputs, int64_t dilation) {
    const int64_t taps = in.size(1, 3);
    context += (taps - 1) * dilation;
    return in.parameter({outputs, inputs, taps});
  };
  WaveNetStacks<Tensor> stacks(in.size(1, 2));
  int64_t before = 1;
  int64_t channels = width();
  for (WaveNetStack<Tensor>& stack : stacks) {
    const bool is_last = &stack == &stacks.back();
    stack.in_weight = in.parameter({channels, before, 1});
    stack.layers.resize(in.size(1, in.wide() ? 4 : 2));
    for (WaveNetLayer<Tensor>& layer : stack.layers) {
      const int64_t dilation = in.size(1, in.wide() ? 70 : 2);
      layer = {.weight = filter(channels, channels, dilation),
               .bias = in.maybe_parameter({channels}),
               .mix = in.parameter({channels, 1, 1}),
               .dilation = dilation};
      if (is_last && &layer == &stack.layers.back()) break;
      layer.out_weight = in.parameter({channels, channels, 1});
      layer.out_bias = in.maybe_parameter({channels});
    }
    before = std::exchange(channels, is_last ? 1 : width());
    stack.head_weight = filter(channels, before, 1);
    stack.head_bias = in.maybe_parameter({channels});
    // Among thousands of values, rounding would put one on the other side of a kink.
    if (!in.wide() && in.coin()) stack.negative_slope = 0.1;
  }
  return stacks;
}

}  // namespace

Descriptions sequence_ops() {
  return {
      {"rfft", CALL{ return rfft(in.x(fft_shape(in)), fft_options(in)); }},
      {"irfft",
       CALL{
         Shape shape = fft_shape(in);
         shape.push_back(2);
         return irfft(in.precise(shape), fft_options(in));
       }},
      {"sort", CALL{ return both(sort(in.x(in.signal()), in.dim(3), in.coin())); }},
      {"topk",
       CALL{
         const Tensor x = in.x(in.signal());
         const int dim = in.turn({-1, 1});
         return both(topk(x, std::min(x.size(dim), in.size(1, 3)), dim, in.coin()));
       }},
      {"lstm",
       CALL{
         const RecurrentInputs given(in, 4);
         const auto [output, state] = lstm(
             given.x, given.weights, {given.maybe_state(in), given.maybe_state(in)}, in.coin());
         return {output, state.h, state.c};
       }},
      {"gru",
       CALL{
         const RecurrentInputs given(in, 3);
         const auto [output, state] = gru(given.x, given.weights, given.maybe_state(in), in.coin());
         return {output, state};
       }},
      {"wavenet",
       CALL{
         int64_t context = 0;
         const WaveNetStacks<Tensor> stacks = wavenet_stacks(in, context);
         return wavenet(in.x({in.batch(), context + (in.wide() ? in.size(1, 1500) : 2)}), stacks);
       }},
  };
}

}  // namespace tapegrad::test
