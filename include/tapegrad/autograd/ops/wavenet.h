#pragma once

#include "tapegrad/autograd/tensor.h"
#include "tapegrad/kernels/wavenet.h"

namespace tapegrad {

/// A whole causal WaveNet, of the kind that Neural Amp Modeler plays, as one op. It takes sound
/// (N, T) to (N, T - context): each result is that of one sample and of the context before it.
Tensor wavenet(const Tensor& x, const WaveNetStacks<Tensor>& stacks);

}  // namespace tapegrad
