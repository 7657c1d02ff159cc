#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace tapegrad {

/// One layer of a WaveNet, as Tensors, as Arrays or as their gradients. With C channels:
///
///     a = activation(conv1d(h, weight, bias, dilation) + conv1d(x, mix))
///     h = h + conv1d(a, out_weight, out_bias)
template <class T>
struct WaveNetLayer {
  /// (C, C, taps), (C) and (C, 1, 1)
  T weight = {};
  T bias = {};
  T mix = {};
  /// (C, C, 1) and (C). Those of the network's last layer are not used.
  T out_weight = {};
  T out_bias = {};
  int64_t dilation = 1;
};

/// Layers of one width. The first stack starts from the sound x, and each other from the last h of
/// the one before. Every a is added to the result of the stack before, and the head filters that
/// sum into this stack's result. Any bias may be absent.
template <class T>
struct WaveNetStack {
  /// (C, the channels before, 1)
  T in_weight = {};
  std::vector<WaveNetLayer<T>> layers = {};
  /// (the next stack's channels or else 1, C, taps)
  T head_weight = {};
  T head_bias = {};
  /// That of a leaky ReLU, from 0 to 1. Without one, the activation is tanh.
  std::optional<double> negative_slope = {};
};

template <class T>
using WaveNetStacks = std::vector<WaveNetStack<T>>;

/// The same network with f(part) for each part, taken in the order in which they are declared.
template <class T, class F>
auto map_parts(const WaveNetStacks<T>& stacks, const F& f) {
  WaveNetStacks<decltype(f(T()))> all(stacks.size());
  for (size_t i = 0; i < stacks.size(); ++i) {
    all[i].in_weight = f(stacks[i].in_weight);
    for (const WaveNetLayer<T>& l : stacks[i].layers) {
      all[i].layers.push_back(
          {f(l.weight), f(l.bias), f(l.mix), f(l.out_weight), f(l.out_bias), l.dilation});
    }
    all[i].head_weight = f(stacks[i].head_weight);
    all[i].head_bias = f(stacks[i].head_bias);
    all[i].negative_slope = stacks[i].negative_slope;
  }
  return all;
}

}  // namespace tapegrad
