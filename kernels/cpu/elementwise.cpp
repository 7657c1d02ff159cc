#include "kernels/slots/elementwise.h"

#include "kernels/loop.h"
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
  std::array<float*, 2> out;
  std::array<const float*, 3> in;
  std::array<int64_t, 3> step;
  int64_t length;
  bool add;
};

using RowFunction = void (*)(Function, float, float, const Row&);

/// Writes each wanted part to its output. `Fixed` is the function, or else the switch over
/// functions stays inside the loop.
template <auto Fixed, Part... Wanted>
void compute_row(Function function, float p, float q, const Row& given) {
  const Row row = given;  // A copy, which the stores cannot alias.
  const auto compute = [&](int64_t i, auto count) TAPEGRAD_INLINED {
    const auto in = [&](int k) TAPEGRAD_INLINED {
      const float* from = row.in[k] + (i & -row.step[k]);
      return count == lanes ? load(from) : load(from, count);
    };
    const Evaluated<Pack> all = evaluate(function, in(0), in(1), Pack(p), Pack(q));
    const std::array results = {select_part<Wanted>(all, in(2))...};
    unroll<sizeof...(Wanted)>([&](int k) TAPEGRAD_INLINED {
      if (count == lanes) {
        put(results[k], row.out[k] + i, Whole(), row.add);
      } else {
        put(results[k], row.out[k] + i, count, row.add);
      }
    });
  };
  if constexpr (std::is_same_v<decltype(Fixed), Function>) {
    function = Fixed;
    for_packs(row.length, compute);
  } else {
    for (int64_t i = 0; i < row.length; i += lanes) compute(i, std::min(lanes, row.length - i));
  }
}

/// Only the commonest functions get a loop of their own: one for each takes minutes to compile.
template <Part... Wanted>
RowFunction row_function(Function function) {
  using enum Function;
  switch (function) {
    case affine:
      return compute_row<affine, Wanted...>;
    case combine:
      return compute_row<combine, Wanted...>;
    case mul:
      return compute_row<mul, Wanted...>;
    case gated_tanh:
      return compute_row<gated_tanh, Wanted...>;
    default:
      return compute_row<nullptr, Wanted...>;
  }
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
    Row row{.out = {}, .in = {}, .step = {step[1], step[2], step[3]}, .length = 0, .add = add};
    loop.rows(begin, end, [&](const Offsets& at, int64_t length) {
      row.out = {outputs[0] + at[0], outputs[1] + at[0]};
      row.length = length;
      for (int k = 0; k < 3; ++k) {
        if (row.step[k] == 0 && starts[k]) store(Pack(starts[k][at[k + 1]]), repeated[k].data());
        row.in[k] = row.step[k] == 0 ? repeated[k].data() : starts[k] + at[k + 1];
      }
      compute(f.function, static_cast<float>(f.p), static_cast<float>(f.q), row);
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
  return da.strides() == db.strides() &&
         compute_rows(row_function<Part::by_a, Part::by_b>(f.function), da, db, add, f, operands);
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {
TAPEGRAD_TUNED(elementwise);
TAPEGRAD_TUNED(elementwise_gradients);
}  // namespace tapegrad::kernels
#endif
