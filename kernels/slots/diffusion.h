#pragma once

#include "kernels/kernel.h"
#include "tapegrad/kernels/diffusion.h"

namespace tapegrad::kernels::slots {

/// (timesteps, options, y): y is (N, an even dim), and both are in full precision.
extern constinit Kernel<TimestepEmbeddingOptions, Array> timestep_embedding;
/// (timesteps, options, dy, dtimesteps)
extern constinit Kernel<TimestepEmbeddingOptions, Array, Gradient> timestep_embedding_backward;

}  // namespace tapegrad::kernels::slots
