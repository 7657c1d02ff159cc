#include "nn/diffusion/canvas.h"

#include <cmath>
#include <numbers>

#include "core/arithmetic.h"
#include "core/check.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/diffusion/input_picture.h"

namespace tapegrad {
namespace {

/// Up to this many times its own size, a network takes a side whole.
constexpr double most_stretch = 1.5;

/// Evenly from 0 to `last`, at multiples of `grid`, and at most half a window apart.
std::vector<int64_t> window_starts(int64_t last, int64_t window, int64_t grid) {
  const int64_t gaps = ceil_div(2 * last, window);
  std::vector<int64_t> starts;
  for (int64_t i = 0; i <= gaps; ++i) starts.push_back(last * i / gaps / grid * grid);
  return starts;
}

}  // namespace

Canvas::Canvas(const DiffusionModel& model, const SampleOptions& options)
    : shape_(model.sample_shape()), padded_(model.padded_shape()) {
  require(options.height >= 0 && options.width >= 0 && (options.height > 0) == (options.width > 0),
          "sample: the height and the width must both be above 0, but are {} and {}",
          options.height, options.width);
  const Shape size = {options.height, options.width};
  if (!options.tile && (options.height == 0 || size == shape_.slice(1, shape_.size()))) return;
  require(shape_.size() == 3, "sample: only pictures have another size or tile, but samples are {}",
          shape_);
  const int64_t multiple = model.network().size_multiple();
  // An upscaler has learnt where the input's pixels lie.
  const auto inputs = model.all<nn::InputPicture>();
  const int64_t grid = inputs.empty() ? 1 : inputs.front()->upscale();
  for (const int dim : {1, 2}) {
    if (options.height > 0) shape_[dim] = size[dim - 1];
    const int64_t trained = padded_[dim];
    const int64_t side = shape_[dim];
    if (options.tile) {
      padded_[dim] = side;
      const int64_t window = std::clamp(side / multiple * multiple, multiple, trained);
      std::vector<int64_t> starts = window_starts(side, window, grid);
      starts.pop_back();
      add_windows(dim + 1, window, starts, model.device());
    } else if (static_cast<double>(side) > most_stretch * static_cast<double>(trained)) {
      padded_[dim] = trained + round_up(side - trained, grid);
      add_windows(dim + 1, trained, window_starts(padded_[dim] - trained, trained, grid),
                  model.device());
    } else if (side < trained && !model.config().restores) {
      corner_[dim] = (trained - side) / 2 / grid * grid;
    } else {
      padded_[dim] = round_up(side, multiple);
    }
  }
}

void Canvas::add_windows(int dim, int64_t length, std::vector<int64_t> starts, Device device) {
  const int64_t side = padded_[dim - 1];
  const auto taper = [&](int64_t i) {
    const double along = (static_cast<double>(i) + 0.5) / static_cast<double>(length);
    return std::pow(std::sin(std::numbers::pi * along), 2);
  };
  std::vector<double> sums(side);
  for (const int64_t start : starts) {
    for (int64_t i = 0; i < length; ++i) sums[(start + i) % side] += taper(i);
  }
  Windows windows = {dim, length, std::move(starts)};
  for (const int64_t start : windows.starts) {
    std::vector<double> weights(length);
    for (int64_t i = 0; i < length; ++i) weights[i] = taper(i) / sums[(start + i) % side];
    windows.weights.push_back(
        tensor(weights, dim == 2 ? Shape{length, 1} : Shape{length}).to(float32).to(device));
  }
  axes_.push_back(std::move(windows));
}

Tensor Canvas::padded(const Tensor& x) const {
  if (shape_ == padded_ || x.dim() != shape_.size() + 1 ||
      x.shape().slice(2, x.dim()) != shape_.slice(1, shape_.size())) {
    return x;
  }
  std::vector<int64_t> amounts;
  for (int dim = x.dim() - 1; dim >= 2; --dim) {
    amounts.insert(amounts.end(),
                   {corner_[dim - 1], padded_[dim - 1] - x.size(dim) - corner_[dim - 1]});
  }
  return pad(x, Shape(amounts), PadMode::replicate);
}

Tensor Canvas::cropped(Tensor x) const {
  for (int dim = 1; dim < shape_.size(); ++dim) x = x.narrow(dim + 1, corner_[dim], shape_[dim]);
  return x;
}

Tensor Canvas::blend(size_t axis, const Network& network, const Tensor& x,
                     const NamedTensors& conditions) const {
  if (axis == axes_.size()) return network(x, conditions);
  const Windows& windows = axes_[axis];
  const int dim = windows.dim;
  // Windows that wrap around go on into a copy.
  const int64_t copies = ceil_div(windows.starts.back() + windows.length, x.size(dim));
  const auto unrolled = [&](const Tensor& whole) {
    return copies == 1 ? whole : cat(std::vector(copies, whole), dim);
  };
  const Tensor long_x = unrolled(x);
  NamedTensors pictures;
  for (const auto& [name, value] : conditions) {
    if (value.dim() == x.dim() && value.size(dim) == x.size(dim)) pictures[name] = unrolled(value);
  }

  Tensor total = zeros_like(long_x);
  NamedTensors seen = conditions;
  for (size_t i = 0; i < windows.starts.size(); ++i) {
    const auto window = [&](const Tensor& all) {
      return all.narrow(dim, windows.starts[i], windows.length);
    };
    for (const auto& [name, value] : pictures) seen[name] = window(value);
    Shape around = {windows.starts[i], long_x.size(dim) - windows.starts[i] - windows.length};
    while (around.size() < 2 * (x.dim() - dim)) around.insert(0, 0);
    total =
        total + pad(blend(axis + 1, network, window(long_x), seen) * windows.weights[i], around);
  }
  return copies == 1 ? total : sum(stack(total.chunk(copies, dim)), {0});
}

}  // namespace tapegrad
