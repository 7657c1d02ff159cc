#include "support/ops/source.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/random.h"

namespace tapegrad::test {
namespace {

// Below, at and above a vector's width, with and without a remainder.
constexpr std::array<int64_t, 6> wide_channels = {1, 3, 17, 32, 48, 80};
constexpr int empty_round = wide_channels.size();

Array with_gaps(const Layout& like) {
  Shape larger = like.shape;
  for (int64_t& size : larger) ++size;
  larger.push_back(2);
  Array view = Array::empty(larger, like.dtype, like.device);
  kernels::fill(view, is_floating(like.dtype) ? NAN : 1);
  for (int dim = 0; dim < like.shape.size(); ++dim) view = view.narrow(dim, 1, like.shape[dim]);
  return view.select(-1, 1);
}

}  // namespace

Array arranged(const Array& values, Arrangement arrangement) {
  Shape order = arrangement == Arrangement::channels_last ? channels_last(values.dim())
                                                          : row_major(values.dim());
  if (arrangement == Arrangement::reversed) std::ranges::reverse(order);
  Array result = arrangement == Arrangement::strided
                     ? with_gaps(values.layout())
                     : Array::empty(values.shape(), order, values.dtype(), values.device());
  kernels::copy(values, result);
  return result;
}

void Source::rewind() {
  random_ = Random(setting_.round);
  first_channels_ = true;
  handed_out_ = 0;
}

void Source::rewind(const std::vector<Tensor>& leaves) {
  rewind();
  for (size_t i = 0; Tensor & tensor : tensors_) {
    if (i == leaves_.size() || !tensor.is_same(leaves_[i].tensor)) continue;
    tensor = leaves_[i].tensor = leaves[i];
    ++i;
  }
}

int64_t Source::size(int64_t low, int64_t high) {
  return low + random_.next().below(high - low + 1, 0);
}

Dims Source::dims(int rank) {
  Dims chosen;
  for (int dim = 0; dim < rank; ++dim) {
    if (coin()) chosen.push_back(coin() ? dim : dim - rank);
  }
  return chosen;
}

int64_t Source::divisor(int64_t number) {
  int64_t divisor = size(1, number);
  while (number % divisor != 0) --divisor;
  return divisor;
}

int64_t Source::batch(int64_t least) {
  return setting_.round == empty_round ? least : size(1, wide() ? 3 : 2);
}

int64_t Source::channels() {
  if (!wide()) return size(1, 3);
  // The first takes each value in turn, so that no op misses one.
  const int64_t place = std::exchange(first_channels_, false) ? setting_.round : size(0, 59);
  return wide_channels[place % wide_channels.size()];
}

int64_t Source::extent() { return size(2, wide() ? 13 : 4); }
int64_t Source::length() { return wide() ? size(9, 150) : size(3, 7); }

Shape Source::shape() {
  if (wide()) return image();
  return image().slice(0, turn({3, 0, 1, 2, 4}));
}

Shape Source::narrowed(const Shape& shape) {
  Shape result = shape.slice(coin() ? 0 : static_cast<int>(size(0, shape.size())), shape.size());
  for (int64_t& entry : result) entry = size(0, 3) == 0 ? 1 : entry;
  return result;
}

Tensor Source::x(const Shape& shape) { return make(shape, -2, 2, setting_.dtype, Role::input); }
Tensor Source::positive(const Shape& shape) {
  return make(shape, 0.3, 3, setting_.dtype, Role::input);
}
Tensor Source::precise(const Shape& shape) {
  return make(shape, -2, 2, full_precision(setting_.dtype), Role::input);
}

Tensor Source::parameter(const Shape& shape) {
  const double bound = 1.5 / std::sqrt(shape.slice(1, shape.size()).numel());
  return make(shape, -bound, bound, full_precision(setting_.dtype), Role::parameter);
}

Tensor Source::positive_parameter(const Shape& shape) {
  return make(shape, 0.5, 2, full_precision(setting_.dtype), Role::parameter);
}
Tensor Source::shift(const Shape& shape) {
  return make(shape, -1, 1, setting_.dtype, Role::parameter);
}
Tensor Source::constant(const Shape& shape, Dtype dtype) {
  return make(shape, -2, 2, dtype, Role::constant);
}
Tensor Source::buffer(const Shape& shape) {
  return make(shape, 0.5, 2, full_precision(setting_.dtype), Role::constant);
}
Tensor Source::integers(int64_t limit, const Shape& shape, Dtype dtype) {
  return make(shape, 0, static_cast<double>(limit), dtype, Role::constant);
}

Tensor Source::make(const Shape& shape, double low, double high, Dtype dtype, Role role) {
  const Draw draw = random_.next();
  if (handed_out_++ < tensors_.size()) return tensors_[handed_out_ - 1];
  Array values = Array::empty(shape, float64);
  kernels::fill_uniform(values, draw, low, high);
  if (is_floating(dtype)) values = kernels::to(values, setting_.exact_in);
  const Tensor tensor(
      arranged(kernels::to(kernels::to(values, dtype), setting_.device), setting_.arrangement));
  if (role != Role::constant) leaves_.push_back({tensor.requires_grad_(), role == Role::parameter});
  return tensors_.emplace_back(tensor);
}

}  // namespace tapegrad::test
