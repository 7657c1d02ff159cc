#pragma once

#include <functional>

#include "tapegrad/autograd/tensor.h"

namespace tapegrad {

/// Trades time for memory: the ops of `function` are recorded but save nothing, and the backward
/// runs it again, with the same random draws and without updating buffers. Whatever it captures
/// by reference must therefore live until the backward, which is an error if a tensor, a factor or
/// a module's mode has changed by then.
Tensor checkpoint(std::function<Tensor()> function);

/// As in `checkpoint([&](const Tensor& h) { return block(h); }, x)`, which keeps x for the rerun.
template <class Function, class... Args>
Tensor checkpoint(Function function, const Tensor& first, const Args&... rest) {
  return checkpoint([=] { return function(first, rest...); });
}

}  // namespace tapegrad
