#include "kernels/slots/copy.h"

#include "kernels/portable/portable.h"

namespace tapegrad::kernels {
namespace {

/// Floats that an integer type cannot hold saturate, and NaN becomes 0.
template <class To, class From>
TAPEGRAD_HD To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    const double low = sizeof(To) == 1 ? 0 : -0x1p63;
    const double high = sizeof(To) == 1 ? 255 : 0x1.fffffffffffffp62;
    const double wide = static_cast<Real<From>>(value);
    return std::isnan(wide) ? 0 : static_cast<To>(std::fmin(std::fmax(wide, low), high));
  } else if constexpr (std::is_integral_v<To>) {
    return static_cast<To>(value);
  } else {
    return To(static_cast<Real<To>>(value));
  }
}

template <class To, class From>
void copy_converted(const Array& to, const Array& from) {
  To* target = to.data<To>();
  const From* source = from.data<const From>();
  for_each<true>(Loop(to, from), [=]
                 TAPEGRAD_HD(const Offsets& at) { target[at[0]] = convert<To>(source[at[1]]); });
}

template <class T>
void copy(const Array& to, const Array& from) {
  with_type(from.dtype(), [&]<class From>() { copy_converted<T, From>(to, from); });
}

template <class T>
void fill(const Array& x, double value) {
  T* data = x.data<T>();
  const T converted = convert<T>(value);
  for_each<true>(Loop(x), [=] TAPEGRAD_HD(const Offsets& at) { data[at[0]] = converted; });
}

TAPEGRAD_PORTABLE_ANY_TYPE(copy);
TAPEGRAD_PORTABLE_ANY_TYPE(fill);

}  // namespace
}  // namespace tapegrad::kernels
