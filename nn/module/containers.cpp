#include "tapegrad/nn/containers.h"

#include "core/check.h"

namespace tapegrad::nn {

Lambda::Lambda(Function function) : function_(std::move(function)) {
  require(function_, "Lambda: the function is empty");
  remember<Lambda>(function_);
}

Tensor Lambda::forward(const Tensor& x) const {
  require_not_moved();
  return function_(x);
}

Layer& Sequential::operator[](size_t index) const {
  auto* layer = dynamic_cast<Layer*>(&child(index));
  require(layer, "Sequential: entry {} is not a Layer", index);
  return *layer;
}

Tensor Sequential::forward(const Tensor& x) const {
  Tensor h = x;
  for (size_t i = 0; i < size(); ++i) h = (*this)[i](h);
  return h;
}

}  // namespace tapegrad::nn
