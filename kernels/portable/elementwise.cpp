#include "kernels/portable/functions.h"
#include "kernels/portable/portable.h"

namespace tapegrad::kernels {
namespace {

template <class T, Part Wanted>
void compute(const Array& out, bool add, const Elementwise& f, const Operands& operands) {
  using R = Real<T>;
  T* result = out.data<T>();
  const T* a = operands.a.data<const T>();
  const T* b = operands.b ? operands.b.data<const T>() : a;
  const T* dy = operands.dy ? operands.dy.data<const T>() : a;
  const Function function = f.function;
  const auto p = static_cast<R>(f.p);
  const auto q = static_cast<R>(f.q);
  // An optimiser keeps its counts and rates in double.
  for_each<std::is_same_v<T, double> && Wanted == Part::value>(
      Loop(out, operands.a, operands.b, operands.dy), [=] TAPEGRAD_HD(const Offsets& at) {
        const auto all = scalar::evaluate<R>(function, a[at[1]], b[at[2]], p, q);
        put(result[at[0]], scalar::select_part<Wanted, R>(all, dy[at[3]]), add);
      });
}

template <class T>
void elementwise(const Array& out, bool add, const Elementwise& f, Part part,
                 const Operands& operands) {
  if (part == Part::value) compute<T, Part::value>(out, add, f, operands);
  if (part == Part::by_a) compute<T, Part::by_a>(out, add, f, operands);
  if (part == Part::by_b) compute<T, Part::by_b>(out, add, f, operands);
}

TAPEGRAD_PORTABLE(elementwise);

}  // namespace
}  // namespace tapegrad::kernels
