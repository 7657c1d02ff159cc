#include "kernels/slots/sort.h"

#include "kernels/portable/portable.h"

namespace tapegrad::kernels {
namespace {

/// The bits of a size grow with it, and both zeros get the same key.
template <class T>
TAPEGRAD_HD int64_t ascending_key(T value) {
  if constexpr (std::is_integral_v<T>) {
    return value;
  } else {
    const double number = Real<T>(value);
    if (std::isnan(number)) return INT64_MAX;
    const auto size = same_bits<int64_t>(std::abs(number));
    return number < 0 ? -size : size;
  }
}

template <class T>
void sort_keys(const Array& x, bool descending, const Array& keys) {
  const T* in = x.data<const T>();
  auto* out = keys.data<int64_t>();
  for_each(Loop(keys, x), [=] TAPEGRAD_HD(const Offsets& at) {
    const int64_t key = ascending_key(in[at[1]]);
    out[at[0]] = descending ? ~key : key;
  });
}

TAPEGRAD_PORTABLE_ANY_TYPE(sort_keys);

}  // namespace
}  // namespace tapegrad::kernels
