// Elementwise functions, copies, casts and fills, all in one kernel, so that a graph can join them.

#include "kernels/cuda/device/runs.h"
#include "kernels/portable/functions.h"
#include "kernels/slots/copy.h"

namespace tapegrad::kernels::gpu {
namespace {

struct MapProgram {
  static constexpr int threads = 256;
  static constexpr bool is_joinable = true;

  TAPEGRAD_DEVICE void operator()(int block) const {
    int number = (block * threads) + static_cast<int>(threadIdx.x);
    if (number >= runs) return;
    std::array<int, 4> outer = {};
    int run = number;
    if (!is_flat) {
      outer[0] = sizes[0].take(number);
      run = runs_in_row.take(number);
      outer[1] = sizes[1].take(number);
      outer[2] = sizes[2].take(number);
      outer[3] = number;
    }
    const Place place = place_of(run, length, outer);
    const std::array fetched = {a.fetch(place), b.fetch(place), dy.fetch(place),
                                add ? out.fetch(place) : Fetched()};
    Run result = apply(a.unpack(fetched[0]), b.unpack(fetched[1]));
    if (dy) {
      const Run slopes = dy.unpack(fetched[2]);
      result = run_of([&](int i) { return slopes[i] * result[i]; });
    }
    if (add) {
      const Run old = out.unpack(fetched[3]);
      result = run_of([&](int i) { return old[i] + result[i]; });
    }
    out.store(place, result);
  }

  template <Function F>
  TAPEGRAD_DEVICE Run unrolled(const Run& x, const Run& y) const {
    const auto all = [&](int i) { return scalar::evaluate(F, x[i], y[i], p, q); };
    if (part == Part::value) return run_of([&](int i) { return all(i).value; });
    if (part == Part::by_a) return run_of([&](int i) { return all(i).by_a; });
    return run_of([&](int i) { return all(i).by_b; });
  }

  /// The functions that networks apply to large arrays are unrolled. The others share one loop.
  TAPEGRAD_DEVICE Run apply(Run x, Run y) const {
    using enum Function;
    switch (function) {
      case affine:
        return unrolled<affine>(x, y);
      case combine:
        return unrolled<combine>(x, y);
      case mul:
        return unrolled<mul>(x, y);
      case relu:
        return unrolled<relu>(x, y);
      case leaky_relu:
        return unrolled<leaky_relu>(x, y);
      case silu:
        return unrolled<silu>(x, y);
      case tanh:
        return unrolled<tanh>(x, y);
      case gelu:
        return unrolled<gelu>(x, y);
      case gelu_tanh:
        return unrolled<gelu_tanh>(x, y);
      case gated_tanh:
        return unrolled<gated_tanh>(x, y);
      default:
        break;
    }
      // The runs rotate, because an index that varies would move them out of the registers.
#pragma unroll 1
    for (int turn = 0; turn < run_length; ++turn) {
      const auto all = scalar::evaluate(function, x[0], y[0], p, q);
      const float slope = part == Part::by_a ? all.by_a : all.by_b;
      const float result = part == Part::value ? all.value : slope;
      x = {x[1], x[2], x[3], x[4], x[5], x[6], x[7], result};
      y = {y[1], y[2], y[3], y[4], y[5], y[6], y[7], 0};
    }
    return x;
  }

  Operand out, a, b, dy;
  Function function;
  Part part;
  bool add;
  bool is_flat;
  float p, q;
  int runs;
  int length;
  Divider runs_in_row;
  std::array<Divider, 3> sizes;
};

/// The dimensions of the loop as a MapProgram takes them: its four outer ones, slowest first, and
/// that of the runs. A dimension that the loop does not have is -1.
std::array<int, 5> map_dimensions(const Loop& loop) {
  const int along = loop.sizes[0] < run_length && loop.sizes[1] > loop.sizes[0] ? 1 : 0;
  // Threads go along this one first. In a transposition, it is the one that is dense in the source.
  int lead = along == 1 ? 0 : -1;
  for (int dim = 1; dim < loop.rank && lead < 0; ++dim) {
    if ((loop.strides[dim][1] == 1 && loop.strides[0][1] > 1) || loop.rank == 5) lead = dim;
  }
  std::array dimensions = {-1, -1, -1, lead, along};
  for (int dim = 0, slot = 2; dim < loop.rank; ++dim) {
    if (dim != along && dim != lead) dimensions.at(slot--) = dim;
  }
  return dimensions;
}

bool map(const Array& out, const bool& add, const Elementwise& f, const Part& part,
         const Operands& given) {
  // The derivatives of a linear function do not depend on its arguments.
  const bool is_linear = f.function == Function::affine || f.function == Function::combine;
  const Operands in = is_linear && part != Part::value ? Operands{.dy = given.dy} : given;
  if (!Operand::take(out, in.a, in.b, in.dy)) return false;
  const Loop loop(out, in.a, in.b, in.dy);
  if (loop.rank > 5) return false;
  const std::array<int, 5> dimensions = map_dimensions(loop);
  Shape shape;
  for (const int dim : dimensions) shape.push_back(dim < 0 ? 1 : loop.sizes[dim]);
  const int64_t runs_in_row = ceil_div(shape[4], run_length);
  const bool is_in_order = loop.rank == 1 || (shape[3] == 1 && shape[4] % run_length == 0);

  constexpr int64_t threads = MapProgram::threads;
  const auto operand = [&](int number, const Array& x) {
    if (!x) return Operand();
    Shape strides;
    for (const int dim : dimensions) strides.push_back(dim < 0 ? 0 : loop.strides[dim][number]);
    const Array view = x.as_strided(shape, strides);
    const int64_t block_length = is_in_order && view.is_contiguous() ? threads * run_length : 0;
    return Operand(view, number == 0 ? Use::write : Use::read, block_length);
  };
  const MapProgram program = {operand(0, out),
                              operand(1, in.a),
                              operand(2, in.b),
                              operand(3, part == Part::value ? Array() : in.dy),
                              f.function,
                              part,
                              add,
                              loop.rank == 1,
                              static_cast<float>(f.p),
                              static_cast<float>(f.q),
                              static_cast<int>(loop.count / shape[4] * runs_in_row),
                              static_cast<int>(shape[4]),
                              Divider(runs_in_row),
                              {Divider(shape[3]), Divider(shape[2]), Divider(shape[1])}};
  launch(ceil_div(program.runs, threads), program);
  return true;
}

// Adding minus zero changes no number, not even minus zero.

bool map_copy(const Array& to, const Array& from) {
  return map(to, false, {.q = -0.0}, Part::value, {.a = from});
}

bool map_accumulate(const Array& to, const Array& from) {
  return map(to, true, {.q = -0.0}, Part::value, {.a = from});
}

bool map_fill(const Array& x, const double& value) {
  return map(x, false, {.p = -1, .q = value}, Part::value, {});
}

const bool map_filled =
    slots::elementwise.set_tuned(cuda, map) && slots::copy.set_tuned(cuda, map_copy) &&
    slots::accumulate.set_tuned(cuda, map_accumulate) && slots::fill.set_tuned(cuda, map_fill);

}  // namespace
}  // namespace tapegrad::kernels::gpu
