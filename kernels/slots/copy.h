#pragma once

#include "kernels/kernel.h"

namespace tapegrad::kernels::slots {

/// (to, from): `from` broadcasts to `to` and has any dtype.
extern constinit Kernel<Array> copy;
/// (to, from): adds in the same way. It has no plain kernel.
extern constinit Kernel<Array> accumulate;
/// (x, value)
extern constinit Kernel<double> fill;

}  // namespace tapegrad::kernels::slots
