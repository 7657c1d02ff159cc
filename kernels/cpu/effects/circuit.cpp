#include "kernels/cpu/effects/circuit.h"

#include <utility>

namespace tapegrad::kernels {
namespace {

struct FilterParts {
  Array weight = {};
  Array bias = {};
  Array mix = {};
};

/// Those of each step, in the order in which the constructor makes the steps.
std::vector<FilterParts> parts_of(const WaveNetStacks<Array>& stacks) {
  std::vector<FilterParts> parts(1);
  for (const WaveNetStack<Array>& stack : stacks) {
    parts.push_back({stack.in_weight});
    for (const WaveNetLayer<Array>& layer : stack.layers) {
      parts.push_back({layer.weight, layer.bias, layer.mix});
      if (&layer != &stacks.back().layers.back())
        parts.push_back({layer.out_weight, layer.out_bias});
    }
    parts.push_back({stack.head_weight, stack.head_bias});
  }
  return parts;
}

/// Calls visit(element, its place among the filter's values) for all that is present.
template <class Visit>
void for_entries(const Filter& filter, const FilterParts& parts, const Visit& visit) {
  const auto column = [&](const Array& part, int64_t offset, int64_t index) {
    float* first = part.data<float>() + offset;
    for (int64_t o = 0; o < part.shape()[0]; ++o)
      visit(first[o * part.strides()[0]], filter.place(o, index));
  };
  for (int64_t i = 0; parts.weight && i < filter.mix_column(); ++i) {
    const Shape& strides = parts.weight.strides();
    column(parts.weight, (i % filter.channels * strides[1]) + (i / filter.channels * strides[2]),
           i);
  }
  if (parts.mix) column(parts.mix, 0, filter.mix_column());
  if (parts.bias) column(parts.bias, 0, filter.bias_column());
}

}  // namespace

Circuit::Circuit(const WaveNetStacks<Array>& stacks) {
  const std::vector<FilterParts> parts = parts_of(stacks);
  // Returns the step, whose result is a new signal.
  const auto add = [&](Filter filter, int in, int gradient = none) -> Step& {
    const auto out = static_cast<int>(signals.size());
    signals.push_back({filter.outputs, gradient == none ? out : gradient});
    context += filter.reach();
    for_entries(filter, parts[steps.size()],
                [&](float value, int64_t place) { filter.values[place] = value; });
    return steps.emplace_back(Step{std::move(filter), in, out});
  };
  const auto next = [&](int64_t dilation = 1) {
    const Array& weight = parts[steps.size()].weight;
    return Filter(weight.size(0), weight.size(1), weight.size(2), dilation);
  };

  signals.push_back({output_group, 0});
  int h = 0;
  // The first sum starts from a filter of nothing.
  int sum = add(Filter(stacks[0].in_weight.size(0), 0, 1, 1), 0).out;
  for (const WaveNetStack<Array>& stack : stacks) {
    const Activation activation = {
        stack.negative_slope ? Activation::Kind::leaky_relu : Activation::Kind::tanh,
        static_cast<float>(stack.negative_slope.value_or(0))};
    h = add(next(), h).out;
    int shared = none;
    for (const WaveNetLayer<Array>& layer : stack.layers) {
      Step& step = add(next(layer.dilation), h, shared);
      step.sum = sum;
      step.mixes = true;
      step.activation = activation;
      const int a = step.out;
      shared = signals[a].gradient;
      if (&layer == &stacks.back().layers.back()) break;
      Step& residual = add(next(), a, signals[h].gradient);
      residual.plus = std::exchange(h, residual.out);
    }
    sum = add(next(), sum).out;
  }
}

void Circuit::run(const Step& step, std::span<const Rows> signals, Range times, int64_t sum_start) {
  const auto optional = [&](int signal) { return signal == none ? Rows() : signals[signal]; };
  run_filter(
      step.filter, input(step, signals),
      {signals[step.out], step.activation, optional(step.plus), optional(step.sum), sum_start},
      times);
}

void Circuit::add_gradients(const float* packed, const WaveNetStacks<Array>& gradients) const {
  const std::vector<FilterParts> parts = parts_of(gradients);
  for (size_t i = 0; i < steps.size(); ++i) {
    for_entries(steps[i].filter, parts[i], [&](float& sum, int64_t at) { sum += packed[at]; });
    packed += steps[i].filter.values.size();
  }
}

}  // namespace tapegrad::kernels
