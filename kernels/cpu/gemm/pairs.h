#pragma once

#include "tapegrad/core/array.h"

// Products in bfloat16. Two neighbours along the depth share the 32 bits of a float, so a paired
// array is laid out, copied and walked as any other. Only the tile's multiplication differs.

namespace tapegrad::kernels {

/// Whether a product is to take pairs. A narrow one would spend more on pairing than it saves.
bool takes_pairs(int64_t rows, int64_t columns, int64_t depth);

/// x rounded to bfloat16 and in its own memory order, with half as many entries along `dim`.
Array paired(const Array& x, int dim);

}  // namespace tapegrad::kernels
