#include "kernels/slots/elementwise.h"

#include "kernels/loop.h"
#include "tapegrad/core/threads.h"
#include "tapegrad/kernels/copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

// Clang inlines what it is forced to before it simplifies anything, which for all functions at once
// takes it many minutes. Left to itself, it inlines these small ones just the same.
#pragma push_macro("TAPEGRAD_INLINE")
#ifdef __clang__
#undef TAPEGRAD_INLINE
#define TAPEGRAD_INLINE inline
#endif
#include "kernels/cpu/gemm/pack.inc"

#include "kernels/cpu/math.inc"
#pragma pop_macro("TAPEGRAD_INLINE")

#include "kernels/functions.inc"

namespace {

/// One row of each array. An input's step is 1, or 0 if it is a vector of one repeated value.
struct Row {
  template <class Count>
  TAPEGRAD_INLINE Pack at(int input, int64_t i, Count count) const {
    return load(in[input] + (i & -step[input]), count);
  }

  std::array<float*, 2> out;
  std::array<const float*, 3> in;
  std::array<int64_t, 3> step;
  int64_t length;
  std::array<bool, 2> add;
  /// How far on to fetch the outputs and each input: the processor does not foresee gaps.
  Offsets ahead;
};

/// The offsets to the rows that the loop reaches a few kilobytes later. They are zero where
/// rows are long, or all are in the cache.
Offsets ahead_of(const Loop& loop) {
  constexpr int64_t floats = 1024;
  if (loop.rank == 1 || loop.sizes[0] >= 2 * floats || loop.count < 64 * floats) return {};
  Offsets ahead = loop.strides[1];
  for (int64_t& distance : ahead) distance *= ceil_div(floats, loop.sizes[0]);
  return ahead;
}

using RowFunction = void (*)(float, float, const Row&);

/// Writes each wanted part to its output.
template <Function F, Part... Wanted>
void compute_row(float p, float q, const Row& given) {
  const Row row = given;  // A copy, which the stores cannot alias.
  for_packs(row.length, [&](int64_t i, auto count) TAPEGRAD_INLINED {
    const auto in = [&](int k) TAPEGRAD_INLINED { return row.at(k, i, count); };
    if (row.ahead[0] != 0) {
      prefetch(row.out[0] + i, row.ahead[0]);
      prefetch(row.in[0] + i, row.ahead[1]);
      if (F >= Function::combine) prefetch(row.in[1] + i, row.ahead[2]);
      if (((Wanted != Part::value) || ...)) prefetch(row.in[2] + i, row.ahead[3]);
    }
    const Evaluated<Pack> all =
        evaluate(std::integral_constant<Function, F>(), in(0), in(1), Pack(p), Pack(q));
    const std::array results = {select_part<Wanted>(all, in(2))...};
    unroll<sizeof...(Wanted)>(
        [&](int k) TAPEGRAD_INLINED { put(results[k], row.out[k] + i, count, row.add[k]); });
  });
}

/// Each function has a loop of its own. Only those of two inputs have a part by the second.
template <Part... Wanted>
RowFunction row_function(Function function) {
  constexpr int first = ((Wanted == Part::by_b) || ...) ? static_cast<int>(Function::combine) : 0;
  constexpr int count = static_cast<int>(Function::logit_cross_entropy) + 1 - first;
  static constexpr std::array all = []<int... I>(std::integer_sequence<int, I...>) {
    return std::array{compute_row<static_cast<Function>(first + I), Wanted...>...};
  }(std::make_integer_sequence<int, count>());
  return all.at(static_cast<int>(function) - first);
}

void multiply_add_row(float /*p*/, float /*q*/, const Row& given) {
  const Row row = given;
  for_packs(row.length, [&](int64_t i, auto count) TAPEGRAD_INLINED {
    store(fma(row.at(0, i, count), row.at(1, i, count), row.at(2, i, count)), row.out[0] + i,
          count);
  });
}

/// Both outputs have one shape and strides. A function with one result leaves the second alone.
bool compute_rows(RowFunction compute, const Array& out, const Array& second, bool add,
                  const Elementwise& f, const Operands& operands) {
  const Loop loop(out, operands.a, operands.b, operands.dy);
  const Offsets& step = loop.strides[0];
  if (step[0] > 1) return false;
  const std::array inputs = {&operands.a, &operands.b, &operands.dy};
  if (*std::max_element(step.begin(), step.end()) > 1) {
    // Reordering an input first is faster than gathering from it.
    const auto ordered = [&](int k) {
      if (step[k + 1] <= 1) return *inputs[k];
      Array reordered = Array::empty_like(out);
      copy(*inputs[k], reordered);
      return reordered;
    };
    return compute_rows(compute, out, second, add, f, {ordered(0), ordered(1), ordered(2)});
  }

  const std::array outputs = {out.data<float>(), second.data<float>()};
  std::array<const float*, 3> starts{};
  for (int k = 0; k < 3; ++k) starts[k] = *inputs[k] ? inputs[k]->data<float>() : nullptr;
  parallel_for(loop.count, 1, [&](int64_t begin, int64_t end) {
    std::array<std::array<float, lanes>, 3> repeated{};
    Row row{.out = {},
            .in = {},
            .step = {step[1], step[2], step[3]},
            .length = 0,
            .add = {add, add},
            .ahead = ahead_of(loop)};
    loop.rows(begin, end, [&](const Offsets& at, int64_t length) {
      row.out = {outputs[0] + at[0], outputs[1] + at[0]};
      row.length = length;
      for (int k = 0; k < 3; ++k) {
        if (row.step[k] == 0 && starts[k]) store(Pack(starts[k][at[k + 1]]), repeated[k].data());
        row.in[k] = row.step[k] == 0 ? repeated[k].data() : starts[k] + at[k + 1];
      }
      compute(static_cast<float>(f.p), static_cast<float>(f.q), row);
    });
  });
  return true;
}

bool elementwise(const Array& out, bool add, const Elementwise& f, Part part,
                 const Operands& operands) {
  const RowFunction compute = part == Part::value  ? row_function<Part::value>(f.function)
                              : part == Part::by_a ? row_function<Part::by_a>(f.function)
                                                   : row_function<Part::by_b>(f.function);
  return compute_rows(compute, out, out, add, f, operands);
}

bool elementwise_gradients(const Array& da, const Array& db, bool add, const Elementwise& f,
                           const Operands& operands) {
  // A product's two share no work, and five streams at once are slower than three and three.
  if (f.function == Function::mul && da.strides() == db.strides()) {
    return elementwise(da, add, f, Part::by_a, operands) &&
           elementwise(db, add, f, Part::by_b, operands);
  }
  return da.strides() == db.strides() &&
         compute_rows(row_function<Part::by_a, Part::by_b>(f.function), da, db, add, f, operands);
}

bool addcmul(const Array& out, const Array& x, const Array& a, const Array& b) {
  return compute_rows(multiply_add_row, out, out, false, {}, {a, b, x});
}

/// A task takes whole samples, and sums db in float over their rows, of which it allows only few.
bool modulation_gradients(const Array& dy, const Gradient& da, const Gradient& db,
                          const Elementwise& f, const Operands& operands) {
  const Array b = contiguous(operands.b);
  const Loop loop(da.array, operands.a, b, dy);
  if (loop.count == 0 || loop.rank != 3 || loop.strides[0] != Offsets{1, 1, 1, 1} ||
      loop.strides[1][2] != 0 || loop.strides[2][2] == 0 || loop.sizes[1] > 1024 ||
      loop.sizes[2] < 2 * num_threads()) {
    return false;
  }
  const Array sums = zeros(b.shape());
  const RowFunction compute = row_function<Part::by_a, Part::by_b>(f.function);
  const Offsets ahead = ahead_of(loop);
  const int64_t each = loop.count / loop.sizes[2];
  parallel_for(loop.sizes[2], each, [&](int64_t begin, int64_t end) {
    loop.rows(begin * each, end * each, [&](const Offsets& at, int64_t length) {
      compute(static_cast<float>(f.p), static_cast<float>(f.q),
              {.out = {da.array.data<float>() + at[0], sums.data<float>() + at[2]},
               .in = {operands.a.data<float>() + at[1], b.data<float>() + at[2],
                      dy.data<float>() + at[3]},
               .step = {1, 1, 1},
               .length = length,
               .add = {da.add, true},
               .ahead = ahead});
    });
  });
  assign(sums, db);
  return true;
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {
TAPEGRAD_TUNED(elementwise);
TAPEGRAD_TUNED(elementwise_gradients);
TAPEGRAD_TUNED(addcmul);
TAPEGRAD_TUNED(modulation_gradients);
}  // namespace tapegrad::kernels
#endif
