#pragma once

#include <string_view>

#include "core/check.h"
#include "tapegrad/kernels/gradient.h"

namespace tapegrad::kernels {

/// The argument checks of one op. Each failure names the op, the argument and what was expected.
class Check {
 public:
  explicit Check(std::string_view op) : op_(op) {}

  template <class Condition, class... Args>
  void that(const Condition& condition, std::string_view pattern, const Args&... args) const {
    if (!static_cast<bool>(condition)) fail("{}: {}", op_, text(pattern, args...));
  }

  int dim(int64_t dim, const Array& x) const { return checked_dim(op_, dim, x.dim()); }

  void present(std::string_view name, const Array& x) const;
  /// x is present and holds floats.
  void floats(std::string_view name, const Array& x) const;
  /// x is present, holds floats and has `rank` dimensions.
  void floats(std::string_view name, const Array& x, int rank) const;

  // The rest accept an absent array, and ask for the device of `like`.

  void typed(std::string_view name, const Array& x, Dtype dtype, const Array& like) const;
  /// x has this shape and the dtype of `like`.
  void activation(std::string_view name, const Array& x, const Shape& shape,
                  const Array& like) const;
  /// x has this shape and the full precision of the dtype of `like`.
  void parameter(std::string_view name, const Array& x, const Shape& shape,
                 const Array& like) const;
  /// dy is present, with this shape and the dtype of `like`.
  void incoming(const Array& dy, const Shape& shape, const Array& like) const;
  /// dx can hold the gradient of x.
  void gradient(std::string_view name, const Gradient& dx, const Array& x) const;

  /// An option given once or for each of `rank` spatial dimensions, as one value for each.
  Shape per_axis(std::string_view name, const Shape& values, int rank, int64_t least) const;

 private:
  std::string_view op_;
};

}  // namespace tapegrad::kernels
