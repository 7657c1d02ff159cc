#pragma once

#include <initializer_list>
#include <vector>

#include "tapegrad/autograd/tensor.h"

namespace tapegrad::test {

/// How values lie in memory. `strided` leaves gaps, which hold NaN, and starts off alignment.
enum class Arrangement : uint8_t { row_major, channels_last, reversed, strided };

/// A copy of `values` on their device.
Array arranged(const Array& values, Arrangement arrangement);

/// Whether the backward starts from the op's gradients: those of all inputs at once, or of each
/// alone.
enum class Penalty : uint8_t { none, together, each_alone };

/// Which inputs a description gets. The first three fields alone decide shapes and values.
struct Setting {
  int round = 0;
  /// Shapes for the tuned paths, rather than ones small enough for finite differences.
  bool wide = false;
  /// Values are exact in this type, so that runs in several types start from the same numbers.
  Dtype exact_in = float32;
  Dtype dtype = float64;
  Device device = cpu;
  Arrangement arrangement = Arrangement::row_major;
  Penalty penalty = Penalty::none;
};

/// An input that takes a gradient. A kernel always adds to a parameter's.
struct Leaf {
  Tensor tensor;
  bool is_parameter = false;
};

/// What a description draws its sizes, options and tensors from. After rewind() the same calls give
/// the same sizes and the very same tensors.
class Source {
 public:
  explicit Source(const Setting& setting) : setting_(setting) { rewind(); }

  void rewind();
  /// With these in place of the leaves.
  void rewind(const std::vector<Tensor>& leaves);
  const std::vector<Leaf>& leaves() const { return leaves_; }
  bool wide() const { return setting_.wide; }
  /// What makes a factory follow the setting.
  TensorOptions options() const { return {.dtype = setting_.dtype, .device = setting_.device}; }

  /// From `low` to `high` inclusive.
  int64_t size(int64_t low, int64_t high);
  bool coin() { return size(0, 1) == 1; }
  int dim(int rank) { return static_cast<int>(size(-rank, rank - 1)); }
  /// Some of `rank` dimensions, or none for all.
  Dims dims(int rank);
  int64_t divisor(int64_t number);
  /// Each of the choices in turn, from round to round.
  template <class T>
  T turn(std::initializer_list<T> choices) const {
    return choices.begin()[setting_.round % choices.size()];
  }

  /// The batch is empty in one round, unless `least` is 1.
  int64_t batch(int64_t least = 0);
  int64_t channels();
  /// A height or a width, at least 2.
  int64_t extent();
  /// The length of a signal, at least 3.
  int64_t length();
  Shape signal() { return {batch(), channels(), length()}; }
  Shape image() { return {batch(), channels(), extent(), extent()}; }
  /// Four dimensions, none of them empty.
  Shape box() { return {batch(1), channels(), extent(), extent()}; }
  /// Any rank, from a scalar on.
  Shape shape();
  /// One that broadcasts to `shape`.
  Shape narrowed(const Shape& shape);

  // Leaves. In a 16-bit setting, parameters and precise inputs stay float32.

  Tensor x(const Shape& shape);
  Tensor positive(const Shape& shape);
  Tensor precise(const Shape& shape);
  /// Scaled down by its fan-in, so that results stay near 1.
  Tensor parameter(const Shape& shape);
  Tensor positive_parameter(const Shape& shape);
  Tensor maybe_parameter(const Shape& shape) {
    return size(0, 2) > 0 ? parameter(shape) : Tensor();
  }
  /// An activation whose gradient is added to, as the resblock's time shift is.
  Tensor shift(const Shape& shape);

  // These take no gradient.

  Tensor constant(const Shape& shape, Dtype dtype);
  Tensor constant(const Shape& shape) { return constant(shape, setting_.dtype); }
  /// Positive, and in full precision.
  Tensor buffer(const Shape& shape);
  Tensor integers(int64_t limit, const Shape& shape, Dtype dtype = int64);
  Tensor mask(const Shape& shape) { return integers(2, shape, uint8); }

 private:
  enum class Role : uint8_t { constant, input, parameter };

  /// Uniform from `low` to `high`, and rounded down for an integer type.
  Tensor make(const Shape& shape, double low, double high, Dtype dtype, Role role);

  Setting setting_;
  Random random_;
  bool first_channels_ = true;
  std::vector<Tensor> tensors_;
  size_t handed_out_ = 0;
  std::vector<Leaf> leaves_;
};

}  // namespace tapegrad::test
