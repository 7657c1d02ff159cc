#include "kernels/cpu/effects/wavenet.h"

#include <algorithm>

#include "kernels/checks.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/dispatch.h"

namespace tapegrad {
namespace {

void check_wavenet(const Array& x, const WaveNetStacks<Array>& stacks) {
  const kernels::Check check("wavenet");
  check.floats("x", x, 2);
  check.that(!stacks.empty(), "needs a stack");
  double context = 0;
  // Without a number of taps, any will do.
  const auto filter = [&](const char* name, const Array& weight, const Array& bias, Shape shape,
                          int64_t dilation = 1) {
    check.floats(name, weight, 3);
    if (shape.size() == 2) shape.push_back(std::max<int64_t>(weight.size(2), 1));
    check.parameter(name, weight, shape, x);
    check.parameter(text("the bias of {}", name), bias, {shape[0]}, x);
    check.that(dilation >= 1, "a dilation must be at least 1, but is {}", dilation);
    context += static_cast<double>(shape[2] - 1) * static_cast<double>(dilation);
  };
  const auto width = [&](size_t i) -> int64_t {
    if (i >= stacks.size()) return 1;
    check.floats("in_weight", stacks[i].in_weight, 3);
    return std::max<int64_t>(stacks[i].in_weight.size(0), 1);
  };
  for (size_t i = 0; i < stacks.size(); ++i) {
    const WaveNetStack<Array>& stack = stacks[i];
    const int64_t channels = width(i);
    const double slope = stack.negative_slope.value_or(0);
    check.that(slope >= 0 && slope <= 1, "negative_slope must be from 0 to 1, but is {}", slope);
    check.that(!stack.layers.empty(), "each stack needs a layer");
    filter("in_weight", stack.in_weight, {}, {channels, i == 0 ? 1 : width(i - 1), 1});
    for (const WaveNetLayer<Array>& layer : stack.layers) {
      filter("weight", layer.weight, layer.bias, {channels, channels}, layer.dilation);
      filter("mix", layer.mix, {}, {channels, 1, 1});
      if (&layer != &stacks.back().layers.back())
        filter("out_weight", layer.out_weight, layer.out_bias, {channels, channels, 1});
    }
    filter("head_weight", stack.head_weight, stack.head_bias, {width(i + 1), channels});
  }
  check.that(static_cast<double>(x.size(1)) > context,
             "x must be longer than the context of {} samples, but is {}", context, x.shape());
}

/// Every signal ends at the last sample of x, and each filter shortens it at its start.
Tensor unfused_wavenet(const Tensor& x, const WaveNetStacks<Tensor>& stacks) {
  const auto last = [](const Tensor& signal, int64_t samples) { return signal.slice(2, -samples); };
  const Tensor sound = x.unsqueeze(1);
  Tensor h = sound;
  Tensor result;
  for (const WaveNetStack<Tensor>& stack : stacks) {
    h = conv1d(h, stack.in_weight);
    for (const WaveNetLayer<Tensor>& layer : stack.layers) {
      Tensor a = conv1d(h, layer.weight, layer.bias, {.dilation = layer.dilation});
      const int64_t samples = a.size(2);
      a = a + conv1d(last(sound, samples), layer.mix);
      a = stack.negative_slope ? leaky_relu(a, *stack.negative_slope) : tanh(a);
      result = result.defined() ? last(result, samples) + a : a;
      if (&layer != &stacks.back().layers.back())
        h = last(h, samples) + conv1d(a, layer.out_weight, layer.out_bias);
    }
    result = conv1d(result, stack.head_weight, stack.head_bias);
    h = last(h, result.size(2));
  }
  return result.squeeze(1);
}

}  // namespace

Tensor wavenet(const Tensor& x, const WaveNetStacks<Tensor>& stacks) {
  const auto arrays = map_parts(stacks, [](const Tensor& part) { return part.array(); });
  check_wavenet(x.array(), arrays);
  if (x.device() != cpu || x.dtype() != float32 || kernels::PortableOnly::active())
    return unfused_wavenet(x, stacks);

  std::vector<Tensor> inputs = {x};
  auto places = map_parts(stacks, [&](const Tensor& part) {
    inputs.push_back(part);
    return inputs.size() - 1;
  });
  const WaveNetLayer<size_t>& unused = places.back().layers.back();
  inputs[unused.out_weight] = inputs[unused.out_bias] = Tensor();

  kernels::Circuit circuit(arrays);
  const Array sound = kernels::contiguous(x.array());
  const auto [y, signals] = std::ranges::any_of(inputs, needs_grad)
                                ? kernels::wavenet_forward(circuit, sound)
                                : kernels::WaveNetResult{kernels::play_wavenet(circuit, sound), {}};
  return record(
      "wavenet", y, inputs,
      [circuit = std::move(circuit), signals = save(signals), places](const Array& dy,
                                                                      Gradients& dx) {
        kernels::wavenet_backward(circuit, *signals, kernels::contiguous(dy), dx[0],
                                  map_parts(places, [&](size_t i) { return dx.accumulator(i); }));
      },
      tangent_of([places](Inputs in) {
        return std::vector{
            unfused_wavenet(in[0], map_parts(places, [&](size_t i) { return in[i]; }))};
      }));
}

}  // namespace tapegrad
