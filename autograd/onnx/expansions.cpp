// The ops that ONNX lacks, in terms of those that it has. An op whose tangent comes from its
// unfused form needs no row here.

#include <cmath>
#include <limits>
#include <numbers>

#include "autograd/onnx/tracer.h"
#include "autograd/ops/tangents.h"
#include "core/check.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::onnx {
namespace {

using tangents::per_channel;
using tangents::plus;

Tensor scaled(const Tensor& x, const Tensor& weight) { return weight.defined() ? x * weight : x; }

Tensor gated(const Call& op, Tensor (*gate)(const Tensor&, const Tensor&)) {
  const Pieces halves = op.in[0].chunk(2, op.argument<int>());
  return halves.size() == 2 ? gate(halves[0], halves[1]) : halves[0];
}

Tensor repeated(const Call& op) {
  const auto [apart, dim] = op.arguments<Shape, int>();
  return op.in[0].unsqueeze(dim + 1).expand(apart).reshape(op.y.shape());
}

Tensor batch_normed(const Call& op) {
  const auto& options = op.argument<BatchNormOptions>();
  require(!options.training, "save_onnx: {} is in training mode; call eval() first", op.to.origin);
  const auto of_channels = [&](const Tensor& values) { return per_channel(values, op.y); };
  const Tensor gain = scaled(rsqrt(op.in[4] + options.eps), op.in[1]);
  return plus((op.in[0] - of_channels(op.in[3])) * of_channels(gain), of_channels(op.in[2]));
}

Tensor rms_normed(const Call& op) {
  const Dims last = tangents::dims_between(-std::max(op.in[1].dim(), 1), 0);
  const Tensor power = mean(square(op.in[0]), last, true);
  return scaled(op.in[0] * rsqrt(power + op.argument<double>()), op.in[1]);
}

Tensor attended(const Call& op) {
  const Tensor scores =
      matmul(op.in[0] * (1 / std::sqrt(op.in[0].size(-1))), op.in[1].transpose(-1, -2));
  return matmul(attention_weights(scores, op.in[3], op.argument<bool>()), op.in[2]);
}

Tensor shuffled(const Call& op) {
  const Shape& from = op.in[0].shape();
  const Shape& to = op.y.shape();
  const auto f = op.argument<int64_t>();
  return op.in[0]
      .reshape({to[0], to[1], f, f, from[2], from[3]})
      .permute({0, 1, 4, 2, 5, 3})
      .reshape(to);
}

Tensor unshuffled(const Call& op) {
  const Shape& to = op.y.shape();
  const auto f = op.argument<int64_t>();
  return op.in[0]
      .reshape({to[0], op.in[0].size(1), to[2], f, to[3], f})
      .permute({0, 1, 3, 5, 2, 4})
      .reshape(to);
}

Tensor adaptively_pooled(const Call& op) {
  const Tensor& x = op.in[0];
  if (op.y.size(2) * op.y.size(3) == 1) return mean(x, {2, 3}, true);
  const auto shares = [&](int dim) {
    const Tensor identity = eye(x.size(dim), x.options()).view({1, 1, x.size(dim), x.size(dim)});
    return Tensor(kernels::adaptive_avg_pool2d(identity.array(), {x.size(dim), op.y.size(dim)}));
  };
  return matmul(shares(2).transpose(2, 3), matmul(x, shares(3)));
}

Tensor waves_of(const Call& op) {
  const auto& options = op.argument<TimestepEmbeddingOptions>();
  const int64_t half = op.y.size(1) / 2;
  std::vector<double> frequencies(half, 1);
  for (int64_t i = 1; i < half; ++i) {
    const double share = static_cast<double>(i) / (static_cast<double>(half) - options.freq_shift);
    frequencies[i] = std::pow(options.max_period, -share);
  }
  const Tensor angles =
      op.in[0].to(op.y.dtype()).unsqueeze(1) * tensor(frequencies, op.y.options());
  const Tensor waves = options.flip_sin_to_cos ? cat({cos(angles), sin(angles)}, 1)
                                               : cat({sin(angles), cos(angles)}, 1);
  return op.y.size(1) % 2 == 0 ? waves : pad(waves, {0, 1});
}

Tensor image_normalized(const Call& op) {
  const auto& [mean, deviation] = op.arguments<std::vector<double>, std::vector<double>>();
  const auto of_channels = [&](const std::vector<double>& values) {
    return per_channel(tensor(values, op.y.options()), op.y);
  };
  return (op.in[0] - of_channels(mean)) / of_channels(deviation);
}

/// (n / 2 + 1, 2, n), for a Fourier transform as a product, which far more runtimes have. The graph
/// computes it, since it would outweigh most models.
Tensor fourier_basis(int64_t n, const TensorOptions& place) {
  const Tensor products = arange((n / 2) + 1, place).unsqueeze(1) * arange(n, place);
  // Whole turns are taken off while the numbers are still exact.
  const auto size = static_cast<double>(n);
  const Tensor angles =
      (products - (floor(products / size) * size)) * (2 * std::numbers::pi / size);
  return stack({cos(angles), -sin(angles)}, 1);
}

/// The same for the way back, on which all bins but 0 and n / 2 stand for their mirror images too.
Tensor inverse_basis(int64_t n, double scale, const TensorOptions& place) {
  std::vector<double> weights((n / 2) + 1, 2 * scale);
  weights.front() = scale;
  if (n % 2 == 0) weights.back() = scale;
  return fourier_basis(n, place) * tensor(weights, {-1, 1, 1}, place);
}

Tensor transformed(const Call& op) {
  const auto [dim, scale] = op.arguments<int, double>();
  const Tensor basis = fourier_basis(op.in[0].size(dim), op.y.options()) * scale;
  return linear(op.in[0].transpose(dim, -1), basis.flatten(0, 1))
      .unflatten(-1, {basis.size(0), 2})
      .transpose(dim, -2);
}

Tensor transformed_back(const Call& op) {
  const auto [dim, scale] = op.arguments<int, double>();
  const Tensor basis = inverse_basis(op.y.size(dim), scale, op.y.options());
  return matmul(op.in[0].transpose(dim, -2).flatten(-2), basis.flatten(0, 1)).transpose(dim, -1);
}

/// An STFT's options, with the defaults filled in.
struct Framing {
  Framing(const StftOptions& options, const TensorOptions& place)
      : n(options.n_fft),
        hop(options.hop != 0 ? options.hop : std::max<int64_t>(n / 4, 1)),
        padding(options.center ? n / 2 : 0) {
    const int64_t length = options.win_length != 0 ? options.win_length : n;
    const double step = std::numbers::pi / static_cast<double>(length);
    const Tensor hann = length > 1 ? square(sin(arange(length, place) * step)) : ones({1}, place);
    window = pad(hann, {(n - length) / 2, (n - length + 1) / 2});
  }

  int64_t n;
  int64_t hop;
  int64_t padding;
  Tensor window;
};

Tensor analysed(const Call& op) {
  const auto& options = op.argument<StftOptions>();
  const Framing f(options, op.y.options());
  const Tensor signals = op.in[0].to(op.y.dtype()).reshape({-1, 1, op.in[0].size(-1)});
  const Tensor filters = (fourier_basis(f.n, op.y.options()) * f.window).view({-1, 1, f.n});
  return conv1d(pad(signals, {f.padding, f.padding}, options.pad_mode), filters, {},
                {.stride = f.hop})
      .unflatten(1, {-1, 2})
      .transpose(2, 3)
      .reshape(op.y.shape());
}

Tensor synthesised(const Call& op) {
  const TensorOptions place = op.y.options();
  const Framing f(op.argument<StftOptions>(), place);
  const int64_t frames = op.in[0].size(-2);
  const int64_t length = op.y.size(-1);
  const auto overlapped = [&](const Tensor& x, const Tensor& filters) {
    return conv_transpose1d(x, (filters * f.window).view({-1, 1, f.n}), {}, {.stride = f.hop})
        .slice(2, f.padding, f.padding + length);
  };
  const Tensor spectra =
      op.in[0].to(place).transpose(-1, -2).reshape({-1, 2 * op.in[0].size(-3), frames});
  const Tensor sum = overlapped(spectra, inverse_basis(f.n, 1 / static_cast<double>(f.n), place));
  const Tensor envelope = overlapped(ones({1, 1, frames}, place), f.window);
  return pad(sum / (envelope + 1e-18), {0, length - sum.size(2)}).reshape(op.y.shape());
}

}  // namespace

Mappings expansions() {
  const std::map<std::string, Tensor (*)(const Call&)> rows = {
      {"addcmul", [](const Call& op) { return op.in[0] + (op.in[1] * op.in[2]); }},
      {"isfinite",
       [](const Call& op) {
         return abs(op.in[0].to(float32)) < std::numeric_limits<double>::infinity();
       }},
      {"glu",
       [](const Call& op) {
         return gated(op, [](const Tensor& a, const Tensor& b) { return a * sigmoid(b); });
       }},
      {"gated_tanh",
       [](const Call& op) {
         return gated(op, [](const Tensor& a, const Tensor& b) { return sigmoid(a) * tanh(b); });
       }},
      {"repeat_interleave", repeated},
      {"norm",
       [](const Call& op) {
         return sqrt(sum(square(op.in[0]), op.argument<Dims>(), op.y.dim() == op.in[0].dim()));
       }},
      {"batch_norm", batch_normed},
      {"rms_norm", rms_normed},
      {"scaled_dot_product_attention", attended},
      {"upsample_conv2d",
       [](const Call& op) {
         return conv2d(upsample_nearest_2x(op.in[0]), op.in[1], op.in[2], {.padding = 1});
       }},
      {"downsample_avg_2x", [](const Call& op) { return avg_pool2d(op.in[0], 2); }},
      {"adaptive_avg_pool2d", adaptively_pooled},
      {"pixel_shuffle", shuffled},
      {"pixel_unshuffle", unshuffled},
      {"timestep_embedding", waves_of},
      {"image_normalize", image_normalized},
      {"rfft", transformed},
      {"irfft", transformed_back},
      {"stft", analysed},
      {"istft", synthesised},
  };
  Mappings table;
  for (const auto& [name, expand] : rows) {
    table[name] = [expand = expand](const Call& op) { return op.to.values_of({expand(op)}); };
  }
  return table;
}

}  // namespace tapegrad::onnx
