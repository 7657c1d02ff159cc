// Compares each tuned kernel on NEON, forward and backward, with the portable one. It uses no tape
// and no test library, so that little has to be cross-compiled.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <functional>
#include <vector>

#include "core/check.h"
#include "kernels/cpu/effects/streams.h"
#include "kernels/cpu/effects/wavenet.h"
#include "tapegrad/core/memory.h"
#include "tapegrad/kernels/attention.h"
#include "tapegrad/kernels/batch_norm.h"
#include "tapegrad/kernels/conv.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/dispatch.h"
#include "tapegrad/kernels/elementwise.h"
#include "tapegrad/kernels/matmul.h"
#include "tapegrad/kernels/optimizer.h"
#include "tapegrad/kernels/random.h"
#include "tapegrad/kernels/reduce.h"
#include "tapegrad/kernels/resample.h"
#include "tapegrad/kernels/resblock.h"
#include "tapegrad/kernels/snake.h"
#include "tapegrad/kernels/softmax.h"
#include "tapegrad/kernels/upsample_conv.h"

namespace tapegrad::kernels {
namespace {

using Arrays = std::vector<Array>;

// As the conformance cases allow float32.
constexpr double tolerance = 1e-4;

int passed = 0;
int failed = 0;
/// Whether the two kinds ever rounded differently, which shows that there are two.
double largest_error = 0;

/// Channels-last, as activations are.
Array draw(const Shape& shape, double low = -1, double high = 1) {
  Array x = Array::empty(shape, channels_last(shape.size()), float32, cpu);
  fill_uniform(x, default_random().next(), low, high);
  return x;
}

Array like(const Array& x) { return draw(x.shape()); }

/// As a share of the largest expected value. It is infinite for a NaN.
double error(const Array& actual, const Array& expected) {
  const Array a = contiguous(to(actual, float64));
  const Array b = contiguous(to(expected, float64));
  double worst = 0;
  double scale = 1e-30;
  for (int64_t i = 0; i < b.numel(); ++i) {
    const double difference = std::abs(a.data<double>()[i] - b.data<double>()[i]);
    worst = std::max<double>(worst, std::isnan(difference) ? INFINITY : difference);
    scale = std::max(scale, std::abs(b.data<double>()[i]));
  }
  return worst / scale;
}

void compare(const std::string& name, const std::function<Arrays()>& run) {
  manual_seed(1);
  const Arrays actual = run();
  const PortableOnly portable;
  manual_seed(1);
  const Arrays expected = run();
  for (size_t i = 0; i < expected.size(); ++i) {
    const double found = error(actual[i], expected[i]);
    largest_error = std::max(largest_error, found);
    ++(found <= tolerance ? passed : failed);
    if (found > tolerance) std::printf("%s: array %zu is off by %g\n", name.c_str(), i, found);
  }
}

void compare_conv(const Shape& input, const Shape& weight, const ConvOptions& options) {
  compare(text("conv of {} with {}", input, weight), [&]() -> Arrays {
    const Array x = draw(input), w = draw(weight), b = draw({weight[0]});
    const Array y = conv(x, w, b, options);
    const Array dy = like(y), dx = like(x), dw = like(w), db = like(b);
    conv_backward_input(dy, w, options, dx);
    conv_backward_weight(x, dy, options, dw);
    conv_backward_bias(dy, db);
    return {y, dx, dw, db};
  });
}

Arrays run_resblock(int64_t c) {
  const auto parameters = [&] {
    return ResblockParameters<Array>{draw({c}), draw({c}), draw({c, c, 3, 3}),
                                     draw({c}), draw({c}), draw({c, c, 3, 3})};
  };
  const auto p = parameters(), d = parameters();
  const Array x = draw({2, c, 8, 8}), dx = like(x);
  resblock_backward(x, p, {.groups = 2}, like(x), dx, d);
  return {resblock(x, p, {.groups = 2}).y, dx, d.gamma1, d.beta1, d.weight1, d.gamma2, d.weight2};
}

Arrays run_upsample_conv(int64_t c) {
  const Array x = draw({2, c, 5, 6}), w = draw({c, c, 3, 3}), dx = like(x), dw = like(w);
  const Array y = upsample_conv2d(x, w, draw({c}));
  upsample_conv2d_backward(x, w, like(y), dx, dw, {});
  return {y, dx, dw};
}

Arrays run_batch_norm(int64_t c) {
  const Array x = draw({3, c, 9}), w = draw({c}), dx = like(x), dw = like(w), db = like(w);
  const auto [y, moments] = batch_norm(x, w, w, {}, {}, {.training = true});
  batch_norm_backward(x, w, moments, {.training = true}, like(y), {dx, true}, dw, db);
  return {y, dx, dw, db};
}

Arrays run_attention(int64_t c) {
  const Array q = contiguous(draw({2, 19, c})), k = contiguous(draw({2, 37, c}));
  const Array dq = like(q), dk = like(k), dv = like(k);
  const AttentionInputs inputs = {q, k, contiguous(like(k))};
  const AttentionResult result = attention(inputs);
  attention_backward(inputs, result, contiguous(like(result.y)), dq, dk, dv);
  return {result.y, dq, dk, dv};
}

Arrays run_linear(int64_t c) {
  const Array x = draw({121, c}), w = draw({45, c}), dx = like(x), dw = like(w);
  linear_backward(x, w, draw({121, 45}), dx, dw, {});
  return {linear(x, w, draw({45})), dx, dw};
}

Arrays run_rows(int64_t c) {
  const Array x = contiguous(draw({9, 5, c})), gate = contiguous(draw({9, 1, c}));
  const Array y = softmax(x, 2), dx = Array::empty_like(x), da = clone(x), dgate = clone(gate);
  softmax_backward(y, x, 2, dx);
  elementwise_backward({.function = Function::mul}, x, gate, y, da, dgate);
  return {y, dx, log_softmax(x, 2), argmax(x, 2), addcmul(y, x, gate), da, dgate};
}

Arrays run_resampling(int64_t c) {
  const Array x = draw({2, c, 4, 6}), dx = like(x);
  interp2d_backward(draw({2, c, 7, 5}), Interpolation::bicubic, dx);
  return {interp2d(x, {7, 5}, Interpolation::linear), dx, upsample_nearest_2x(x),
          downsample_avg_2x(x), contiguous(x)};
}

Arrays run_snake(int64_t c) {
  const Array x = draw({2, c, 11}), alpha = draw({c}, 0.5, 9), dx = like(x), dalpha = like(alpha);
  snake_backward(x, alpha, {}, like(x), dx, dalpha, {});
  return {snake(x, alpha, {}), dx, dalpha};
}

Arrays run_adamw(int64_t c) {
  const Array control = zeros({Control::size}, float64), lr = zeros({}, float64);
  fill(control.select(0, Control::loss_scale), 1);
  fill(lr, 0.1);
  const ParameterUpdate update = {
      draw({c}), draw({c}), draw({c}),          draw({c}, 0.1, 1),
      draw({c}), lr,        zeros({}, float64), {UpdateRule::Kind::adamw, 0.9, 0.99, 1e-8, 0.1}};
  gradient_norm(control.select(0, Control::norm), {&update.gradient, 1});
  plan_step(control, 1, {}, {});
  update_parameters(control, {&update, 1});
  return {control, update.weight, update.first_moment, update.second_moment, update.average};
}

Arrays run_function(const Elementwise& f) {
  using enum Function;
  const bool positive = f.function == log || f.function == sqrt || f.function == rsqrt;
  const double lowest = f.function == log1p ? -0.9 : -9;
  const Array a = draw({3, 37}, positive ? 0.1 : lowest, 9), da = like(a);
  const Array b = f.is_binary() ? draw({37}, 0.1, 2) : Array(), db = b ? like(b) : b;
  elementwise_backward(f, a, b, like(a), da, db);
  return {elementwise(f, a, b), da, db ? db : da};
}

/// These have no portable kernels, so Highway's plain C++ takes their place.
Arrays run_effects(int64_t c) {
  if (PortableOnly::active()) use_instruction_set(instruction_sets().back());
  const auto part = [](const Shape& shape) { return contiguous(draw(shape, -0.3, 0.3)); };
  const WaveNetLayer<Array> layer = {part({c, c, 3}), part({c}), part({c, 1, 1}),
                                     part({c, c, 1}), part({c}), 3};
  const WaveNetStacks<Array> stacks = {{part({c, 1, 1}), {layer, layer}, part({1, c, 2})}};
  const Circuit circuit(stacks);
  const Array x = part({2, 70});
  const auto [y, signals] = wavenet_forward(circuit, x);
  const Array dx = part(x.shape());
  const Array dweight = zeros(layer.weight.shape());
  WaveNetStacks<Array> gradients = map_parts(stacks, [](const Array& /*part*/) { return Array(); });
  gradients[0].layers[0].weight = dweight;
  wavenet_backward(circuit, signals, part(y.shape()), dx, gradients);
  const Array played = part({20});
  LstmStream({{part({4 * c, c + 1}), part({4 * c})}}, part({c + 1}), part({1, 2, c}))
      .process(played.data<float>(), played.data<float>(), played.numel());
  use_instruction_set(instruction_sets().front());
  return {y, play_wavenet(circuit, x), dx, dweight, played};
}

void compare_all() {
  // Below one vector, between two multiples of it, and wide enough for Winograd.
  for (const int64_t c : {2, 18, 32}) {
    compare_conv({2, c, 8, 9}, {c, c, 3, 3}, {.padding = 1});
    compare_conv({2, c, 9, 8}, {20, c, 4, 4}, {.stride = 2, .padding = 1});
    compare_conv({2, c, 6, 6}, {3, c, 3, 3}, {.padding = 1});
    compare_conv({2, c, 6, 6}, {c, 1, 3, 3}, {.padding = 1, .groups = c});
    compare_conv({2, c, 70}, {c, c, 3}, {.padding = 2, .dilation = 2});
    compare_conv({2, c, 70}, {24, c, 1}, {});
    for (const auto& [name, run] : {std::pair{"resblock", &run_resblock},
                                    {"upsample_conv2d", &run_upsample_conv},
                                    {"batch_norm", &run_batch_norm},
                                    {"attention", &run_attention},
                                    {"rows", &run_rows},
                                    {"linear", &run_linear},
                                    {"resampling", &run_resampling},
                                    {"snake", &run_snake},
                                    {"effects", &run_effects},
                                    {"adamw", &run_adamw}}) {
      compare(text("{} with {} channels", name, c), [&] { return run(c); });
    }
  }
  for (int f = 0; f <= static_cast<int>(Function::logit_cross_entropy); ++f) {
    compare(text("function {}", f), [&] { return run_function({Function(f), 2, 3}); });
  }
}

}  // namespace
}  // namespace tapegrad::kernels

int main() {
  using namespace tapegrad::kernels;
  tapegrad::set_memory_reuse(tapegrad::MemoryReuse::fill_with_nan);
  compare_all();
  std::printf("%s: %d arrays passed, %d failed; the largest error is %.1e\n",
              instruction_set().c_str(), passed, failed, largest_error);
  return failed == 0 && largest_error > 0 && instruction_set() == "NEON" ? 0 : 1;
}
