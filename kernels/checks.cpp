#include "kernels/checks.h"

namespace tapegrad::kernels {

void Check::present(std::string_view name, const Array& x) const {
  that(x, "{} is required, but is absent", name);
}

void Check::floats(std::string_view name, const Array& x) const {
  present(name, x);
  that(is_floating(x.dtype()), "{} must hold floats, but is {}; convert it with to(float32)", name,
       x.dtype());
}

void Check::floats(std::string_view name, const Array& x, int rank) const {
  floats(name, x);
  that(x.dim() == rank, "{} must have {} dimensions, but is {}", name, rank, x);
}

void Check::typed(std::string_view name, const Array& x, Dtype dtype, const Array& like) const {
  if (!x) return;
  that(x.dtype() == dtype, "{} must be {}, but is {}", name, dtype, x.dtype());
  that(x.device() == like.device(), "{} must be on {} like the other inputs, but is on {}", name,
       like.device(), x.device());
}

void Check::activation(std::string_view name, const Array& x, const Shape& shape,
                       const Array& like) const {
  that(!x || x.shape() == shape, "{} must be {}, but is {}", name, shape, x);
  typed(name, x, like.dtype(), like);
}

void Check::parameter(std::string_view name, const Array& x, const Shape& shape,
                      const Array& like) const {
  that(!x || x.shape() == shape, "{} must be {}, but is {}", name, shape, x);
  typed(name, x, full_precision(like.dtype()), like);
}

void Check::incoming(const Array& dy, const Shape& shape, const Array& like) const {
  present("dy", dy);
  activation("dy", dy, shape, like);
}

void Check::gradient(std::string_view name, const Gradient& dx, const Array& x) const {
  activation(name, dx.array, x.shape(), x);
}

Shape Check::per_axis(std::string_view name, const Shape& values, int rank, int64_t least) const {
  // Small enough that the product of any two, or of one and a size, cannot overflow.
  constexpr int64_t most = int64_t{1} << 24;
  that(values.size() == 1 || values.size() == rank, "{} takes 1 or {} values, but got {}", name,
       rank, values);
  for (const int64_t value : values) {
    that(value >= least && value <= most, "{} must be from {} to {}, but is {}", name, least, most,
         values);
  }
  return values.size() == rank ? values : Shape::filled(rank, values[0]);
}

}  // namespace tapegrad::kernels
