#pragma once

// Included before any Highway header. It leaves AVX-512, AVX2, NEON and plain C++: other targets
// would only lengthen the build, and scalable vectors cannot be held in arrays.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
