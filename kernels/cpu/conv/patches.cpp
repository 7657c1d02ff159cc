#include "kernels/cpu/conv/patches.h"

#include <algorithm>

namespace tapegrad::kernels {

Patches::Patches(const Array& x, const Array& y, const Window& window, int64_t channels,
                 bool gather)
    : x_(x.data<float>()),
      in_(x.layout()),
      out_(y.layout()),
      window_(window),
      channels_(channels),
      gather_(gather),
      values_(gather ? capacity * depth() : channels),
      starts_(pieces() * capacity) {
  for (int64_t tap = 0; tap < window.taps[2]; ++tap) {
    const int64_t first = window.start[2] + (tap * window.step[2]);
    const auto outputs_before = [&](int64_t input) {
      return ceil_div(std::max<int64_t>(input - first, 0), window.stride[2]);
    };
    reach_.push_back({outputs_before(0), outputs_before(in_.shape[4])});
  }
  if (!gather) return;
  for (int64_t i = 0; i < capacity; ++i) starts_[i] = &values_[i * depth()];
}

template <class Visit>
void Patches::for_taps(const float* sample, const std::array<int64_t, 3>& pixel, int64_t count,
                       const Visit& visit) const {
  const auto input = [&](int axis, int64_t tap) {
    return (pixel[axis] * window_.stride[axis]) + window_.start[axis] + (tap * window_.step[axis]);
  };
  int64_t tap = 0;
  for (int64_t i = 0; i < window_.taps[0]; ++i) {
    for (int64_t j = 0; j < window_.taps[1]; ++j) {
      const int64_t z = input(0, i);
      const int64_t y = input(1, j);
      const bool row_exists = z >= 0 && z < in_.shape[2] && y >= 0 && y < in_.shape[3];
      for (int64_t k = 0; k < window_.taps[2]; ++k, ++tap) {
        const Range inside{std::clamp<int64_t>(reach_[k].begin - pixel[2], 0, count),
                           std::clamp<int64_t>(reach_[k].end - pixel[2], 0, count)};
        if (!row_exists || inside.size() <= 0) {
          visit(tap, nullptr, Range{});
          continue;
        }
        const int64_t x = input(2, k) + (inside.begin * window_.stride[2]);
        visit(tap, sample + (z * in_.strides[2]) + (y * in_.strides[3]) + (x * in_.strides[4]),
              inside);
      }
    }
  }
}

void Patches::list(const float* sample, const std::array<int64_t, 3>& pixel, int64_t count) {
  const int64_t step = window_.stride[2] * in_.strides[4];
  for_taps(sample, pixel, count, [&](int64_t tap, const float* first, Range inside) {
    const float** starts = &starts_[(tap * capacity) + size_];
    std::fill(starts, starts + inside.begin, values_.data());
    for (int64_t i = 0; i < inside.size(); ++i) starts[inside.begin + i] = first + (i * step);
    std::fill(starts + inside.end, starts + count, values_.data());
  });
}

void Patches::gather(const float* sample, const std::array<int64_t, 3>& pixel, int64_t count) {
  const int64_t step = window_.stride[2] * in_.strides[4];
  const int64_t length = depth();
  float* patches = &values_[size_ * length];
  std::fill_n(patches, count * length, 0.0F);
  for_taps(sample, pixel, count, [&](int64_t tap, const float* first, Range inside) {
    for (int64_t c = 0; c < channels_; ++c) {
      float* to = patches + (inside.begin * length) + (tap * channels_) + c;
      for (int64_t i = 0; i < inside.size(); ++i) to[i * length] = first[(i * step) + c];
    }
  });
}

void Patches::find(Range pixels, int64_t first_channel) {
  const int64_t width = out_.shape[4];
  const int64_t row = pixels.begin / width;
  int64_t n = row / out_.shape[3] / out_.shape[2];
  std::array pixel = {row / out_.shape[3] % out_.shape[2], row % out_.shape[3],
                      pixels.begin % width};
  for (size_ = 0; size_ < pixels.size();) {
    const int64_t count = std::min(width - pixel[2], pixels.size() - size_);
    const float* sample = x_ + (n * in_.strides[0]) + first_channel;
    if (gather_) {
      gather(sample, pixel, count);
    } else {
      list(sample, pixel, count);
    }
    const int64_t offset =
        (n * out_.strides[0]) + (pixel[0] * out_.strides[2]) + (pixel[1] * out_.strides[3]);
    for (int64_t i = 0; i < count; ++i)
      outputs_[size_ + i] = offset + ((pixel[2] + i) * out_.strides[4]);
    size_ += count;

    pixel[2] = 0;
    if (++pixel[1] < out_.shape[3]) continue;
    pixel[1] = 0;
    if (++pixel[0] < out_.shape[2]) continue;
    pixel[0] = 0;
    ++n;
  }
}

}  // namespace tapegrad::kernels
