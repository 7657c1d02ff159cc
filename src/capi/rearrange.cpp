// Padding, slicing and the kernels for images.

#include "call.h"
#include "tapegrad/kernels/image.h"
#include "tapegrad/kernels/pad.h"
#include "tapegrad/kernels/shape.h"

using namespace tapegrad;
using capi::Call;
using capi::guard;

static_assert(TAPEGRAD_PAD_REFLECT == static_cast<int>(PadMode::reflect) &&
              TAPEGRAD_PAD_REPLICATE == static_cast<int>(PadMode::replicate) &&
              TAPEGRAD_PAD_CIRCULAR == static_cast<int>(PadMode::circular));

TapegradStatus tapegrad_pad(const DLTensor* x, const int64_t* amounts, int64_t count, int64_t mode,
                            double value, DLManagedTensor** y) {
  return guard(__func__, {y}, [&](Call& c) {
    return kernels::pad(c.in("x", x), c.list("amounts", amounts, count),
                        c.mode(mode, PadMode::circular), value);
  });
}

TapegradStatus tapegrad_pad_backward(const DLTensor* dy, const int64_t* amounts, int64_t count,
                                     int64_t mode, const DLTensor* dx, bool add) {
  return guard(__func__, {}, [&](Call& c) {
    kernels::pad_backward(c.in("dy", dy), c.list("amounts", amounts, count),
                          c.mode(mode, PadMode::circular), {c.out("dx", dx), add});
  });
}

TapegradStatus tapegrad_slice(const DLTensor* x, int64_t dim, int64_t start, int64_t stop,
                              int64_t step, DLManagedTensor** y) {
  return guard(__func__, {y}, [&](Call& c) {
    return kernels::slice(c.in("x", x), {c.small("dim", dim), start, stop, step});
  });
}

TapegradStatus tapegrad_slice_backward(const DLTensor* dy, int64_t dim, int64_t start, int64_t stop,
                                       int64_t step, const DLTensor* dx, bool add) {
  return guard(__func__, {}, [&](Call& c) {
    kernels::slice_backward(c.in("dy", dy), {c.small("dim", dim), start, stop, step},
                            {c.out("dx", dx), add});
  });
}

TapegradStatus tapegrad_window_partition(const DLTensor* x, int64_t window, DLManagedTensor** y) {
  return guard(__func__, {y},
               [&](Call& c) { return kernels::window_partition(c.in("x", x), window); });
}

TapegradStatus tapegrad_window_partition_backward(const DLTensor* dy, int64_t window,
                                                  const DLTensor* dx, bool add) {
  return guard(__func__, {}, [&](Call& c) {
    kernels::window_partition_backward(c.in("dy", dy), window, {c.out("dx", dx), add});
  });
}

TapegradStatus tapegrad_window_reverse(const DLTensor* x, int64_t height, int64_t width,
                                       DLManagedTensor** y) {
  return guard(__func__, {y},
               [&](Call& c) { return kernels::window_reverse(c.in("x", x), {height, width}); });
}

TapegradStatus tapegrad_window_reverse_backward(const DLTensor* dy, const DLTensor* dx, bool add) {
  return guard(__func__, {}, [&](Call& c) {
    kernels::window_reverse_backward(c.in("dy", dy), {c.out("dx", dx), add});
  });
}

TapegradStatus tapegrad_spatial_merge_2x2(const DLTensor* x, bool channel_major,
                                          DLManagedTensor** y) {
  return guard(__func__, {y},
               [&](Call& c) { return kernels::spatial_merge_2x2(c.in("x", x), channel_major); });
}

TapegradStatus tapegrad_spatial_merge_2x2_backward(const DLTensor* dy, bool channel_major,
                                                   const DLTensor* dx, bool add) {
  return guard(__func__, {}, [&](Call& c) {
    kernels::spatial_merge_2x2_backward(c.in("dy", dy), channel_major, {c.out("dx", dx), add});
  });
}

TapegradStatus tapegrad_image_normalize(const DLTensor* x, const double* mean,
                                        const double* deviation, int64_t count,
                                        DLManagedTensor** y) {
  return guard(__func__, {y}, [&](Call& c) {
    return kernels::image_normalize(c.in("x", x), c.list("mean", mean, count),
                                    c.list("deviation", deviation, count));
  });
}

TapegradStatus tapegrad_image_normalize_backward(const DLTensor* dy, const double* deviation,
                                                 int64_t count, const DLTensor* dx, bool add) {
  return guard(__func__, {}, [&](Call& c) {
    kernels::image_normalize_backward(c.in("dy", dy), c.list("deviation", deviation, count),
                                      {c.out("dx", dx), add});
  });
}

TapegradStatus tapegrad_image_from_u8(const DLTensor* pixels, double scale, double bias,
                                      DLManagedTensor** y) {
  return guard(__func__, {y}, [&](Call& c) {
    return kernels::image_from_u8(c.in("pixels", pixels), {scale, bias});
  });
}
