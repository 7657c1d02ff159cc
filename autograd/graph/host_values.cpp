#include "autograd/graph/host_values.h"

#include "core/check.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad {

std::vector<double> host_values(const Array& x) {
  const Array host = kernels::contiguous(kernels::to(kernels::to(x, cpu), float64));
  return {host.data<double>(), host.data<double>() + host.numel()};
}

Shape coordinates(const Shape& shape, size_t position) {
  Shape result = shape;
  auto rest = static_cast<int64_t>(position);
  for (int dim = shape.size() - 1; dim >= 0; --dim) {
    result[dim] = rest % shape[dim];
    rest /= shape[dim];
  }
  return result;
}

std::string input_label(size_t index, const std::string& name) {
  return name.empty() ? text("input {}", index) : text("input {} ({})", index, name);
}

}  // namespace tapegrad
