// Resampling and pooling.

#include "tapegrad/kernels/resample.h"
#include "call.h"
#include "tapegrad/kernels/pool.h"

using namespace tapegrad;
using capi::Call;
using capi::guard;

static_assert(TAPEGRAD_LINEAR == static_cast<int>(Interpolation::linear) &&
              TAPEGRAD_BICUBIC == static_cast<int>(Interpolation::bicubic));

namespace {

Dims pair(const int64_t* values) { return {values[0], values[1]}; }

}  // namespace

TapegradStatus tapegrad_resample1d(const DLTensor* x, int64_t size, int64_t mode,
                                   DLManagedTensor** y) {
  return guard(__func__, {y}, [&](Call& c) {
    return kernels::resample1d(c.in("x", x), size, c.mode(mode, Interpolation::bicubic));
  });
}

TapegradStatus tapegrad_resample1d_backward(const DLTensor* dy, int64_t mode, const DLTensor* dx,
                                            bool add) {
  return guard(__func__, {}, [&](Call& c) {
    kernels::resample1d_backward(c.in("dy", dy), c.mode(mode, Interpolation::bicubic),
                                 {c.out("dx", dx), add});
  });
}

TapegradStatus tapegrad_interp2d(const DLTensor* x, int64_t height, int64_t width, int64_t mode,
                                 DLManagedTensor** y) {
  return guard(__func__, {y}, [&](Call& c) {
    return kernels::interp2d(c.in("x", x), {height, width}, c.mode(mode, Interpolation::bicubic));
  });
}

TapegradStatus tapegrad_interp2d_backward(const DLTensor* dy, int64_t mode, const DLTensor* dx,
                                          bool add) {
  return guard(__func__, {}, [&](Call& c) {
    kernels::interp2d_backward(c.in("dy", dy), c.mode(mode, Interpolation::bicubic),
                               {c.out("dx", dx), add});
  });
}

TapegradStatus tapegrad_upsample_nearest_2x(const DLTensor* x, DLManagedTensor** y) {
  return guard(__func__, {y}, [&](Call& c) { return kernels::upsample_nearest_2x(c.in("x", x)); });
}

TapegradStatus tapegrad_upsample_nearest_2x_backward(const DLTensor* dy, const DLTensor* dx,
                                                     bool add) {
  return guard(__func__, {}, [&](Call& c) {
    kernels::upsample_nearest_2x_backward(c.in("dy", dy), {c.out("dx", dx), add});
  });
}

TapegradStatus tapegrad_upsample_bilinear_2x(const DLTensor* x, DLManagedTensor** y) {
  return guard(__func__, {y}, [&](Call& c) { return kernels::upsample_bilinear_2x(c.in("x", x)); });
}

TapegradStatus tapegrad_upsample_bilinear_2x_backward(const DLTensor* dy, const DLTensor* dx,
                                                      bool add) {
  return guard(__func__, {}, [&](Call& c) {
    kernels::upsample_bilinear_2x_backward(c.in("dy", dy), {c.out("dx", dx), add});
  });
}

TapegradStatus tapegrad_downsample_avg_2x(const DLTensor* x, DLManagedTensor** y) {
  return guard(__func__, {y}, [&](Call& c) { return kernels::downsample_avg_2x(c.in("x", x)); });
}

TapegradStatus tapegrad_downsample_avg_2x_backward(const DLTensor* dy, const DLTensor* dx,
                                                   bool add) {
  return guard(__func__, {}, [&](Call& c) {
    kernels::downsample_avg_2x_backward(c.in("dy", dy), {c.out("dx", dx), add});
  });
}

TapegradStatus tapegrad_adaptive_avg_pool2d(const DLTensor* x, int64_t height, int64_t width,
                                            DLManagedTensor** y) {
  return guard(__func__, {y}, [&](Call& c) {
    return kernels::adaptive_avg_pool2d(c.in("x", x), {height, width});
  });
}

TapegradStatus tapegrad_adaptive_avg_pool2d_backward(const DLTensor* dy, const DLTensor* dx,
                                                     bool add) {
  return guard(__func__, {}, [&](Call& c) {
    kernels::adaptive_avg_pool2d_backward(c.in("dy", dy), {c.out("dx", dx), add});
  });
}

TapegradStatus tapegrad_max_pool2d(const DLTensor* x, const TapegradMaxPoolOptions* options,
                                   DLManagedTensor** y, DLManagedTensor** indices) {
  return guard(__func__, {y, indices}, [&](Call& c) {
    const auto& [kernel, stride, padding] = c.required("options", options);
    const auto result =
        kernels::max_pool2d(c.in("x", x), pair(kernel), {pair(stride), pair(padding)});
    return std::array{result.values, result.indices};
  });
}

TapegradStatus tapegrad_max_pool2d_backward(const DLTensor* dy, const DLTensor* indices,
                                            const TapegradMaxPoolOptions* options,
                                            const DLTensor* dx, bool add) {
  return guard(__func__, {}, [&](Call& c) {
    const auto& [kernel, stride, padding] = c.required("options", options);
    kernels::max_pool2d_backward(c.in("dy", dy), c.in("indices", indices), pair(kernel),
                                 {pair(stride), pair(padding)}, {c.out("dx", dx), add});
  });
}
