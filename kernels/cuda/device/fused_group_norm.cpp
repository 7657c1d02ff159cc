// Group norm with SiLU, in one kernel each way. A block takes a slab of one sample: some whole
// groups at all of its pixels. It sums over them, and then finds them in the cache to finish them.

#include <numeric>

#include "kernels/cuda/device/columns.h"
#include "kernels/portable/functions.h"
#include "kernels/portable/rows.h"
#include "kernels/slots/group_norm.h"

namespace tapegrad::kernels::gpu {
namespace {

/// A value for each sample and channel, in float32 or T. Absent ones read as `otherwise`.
template <class T>
class PerChannel {
 public:
  explicit PerChannel(const Array& x) : data_(x ? x.bytes_to_read() : nullptr) {
    if (!x) return;
    strides_ = {static_cast<int>(x.stride(0)), static_cast<int>(x.stride(1))};
    is_float_ = x.dtype() == float32;
  }

  TAPEGRAD_DEVICE float operator()(int n, int c, float otherwise = 0) const {
    if (data_ == nullptr) return otherwise;
    const int at = (n * strides_[0]) + (c * strides_[1]);
    return is_float_ ? reinterpret_cast<const float*>(data_)[at]
                     : float{reinterpret_cast<const T*>(data_)[at]};
  }

 private:
  const std::byte* data_;
  std::array<int, 2> strides_ = {};
  bool is_float_ = true;
};

constexpr int slab_threads = 512;

/// The channels of a slab: whole groups and whole runs. It is as narrow as it must be to give each
/// of a large GPU's processors a block, and as wide as it can be then. 0 if there is none.
int64_t slab_width(const Array& x, int64_t groups) {
  const int64_t channels = x.size(1);
  int64_t width = std::lcm<int64_t>(channels / groups, run_length);
  if (channels % width != 0 || width > slab_threads) return 0;
  while (width <= 32 && channels % (2 * width) == 0 &&
         (x.size(0) * channels / width > 160 || x.size(2) * width < slab_threads * run_length)) {
    width *= 2;
  }
  return width;
}

/// What the forward and the backward share. Each of the first `width` threads also looks after one
/// channel, and passes its numbers on through rows of shared memory.
template <class T>
struct Slabs {
  static constexpr int threads = slab_threads;

  struct Slab {
    int n;
    /// This thread's channel, if it looks after one.
    bool has_channel;
    int channel;
    /// Where this thread's run of the first pixel is, if it has one.
    bool has_run;
    int64_t offset;
  };

  Slabs(const Array& input, const Normalization& norm)
      : x(input.data<const T>()),
        weight(norm.weight),
        bias(norm.bias),
        shift(norm.shift),
        channels(static_cast<int>(input.size(1))),
        pixels(static_cast<int>(input.size(2))),
        group_width(static_cast<int>(channels / norm.moments.mean.size(1))),
        width(static_cast<int>(slab_width(input, norm.moments.mean.size(1)))),
        slabs(channels / width),
        groups(group_width),
        tile(width),
        silu(norm.silu) {}

  TAPEGRAD_DEVICE Slab slab_of(int block) const {
    const int first = slabs.take(block) * width;
    const auto thread = static_cast<int>(threadIdx.x);
    const int column = tile.run() * run_length;
    return {block, thread < width, first + thread, column < width,
            (int64_t{block} * pixels * channels) + first + column};
  }

  /// The number of the thread's group among those of all samples, and its channel's place in it.
  TAPEGRAD_DEVICE std::array<int, 2> group_of(const Slab& slab) const {
    int group = (slab.n * channels) + slab.channel;
    const int place = groups.take(group);
    return {group, place};
  }

  /// Calls visit(offset, a run of each array) for this thread's pixels, a few fetches at a time.
  template <int Ahead, size_t Count, class Visit>
  TAPEGRAD_DEVICE void each_pixel(const Slab& slab, const std::array<const T*, Count>& arrays,
                                  const Visit& visit) const {
    if (!slab.has_run) return;
#pragma unroll 1
    for (int first = tile.row(); first < pixels; first += Ahead * tile.rows()) {
      const auto pixel = [&](int k) { return first + (k * tile.rows()); };
      const auto offset = [&](int k) { return slab.offset + (int64_t{pixel(k)} * channels); };
      std::array<std::array<Fetched, Count>, Ahead> fetched = {};
#pragma unroll
      for (int k = 0; k < Ahead; ++k) {
        for (size_t i = 0; i < Count; ++i) {
          if (pixel(k) < pixels && (i < 2 || arrays[i] != nullptr))
            fetched[k][i] = fetch_run(arrays[i] + offset(k));
        }
      }
#pragma unroll
      for (int k = 0; k < Ahead; ++k) {
        if (pixel(k) < pixels) visit(offset(k), fetched[k]);
      }
    }
  }

  /// The numbers in a row of shared memory that go with this thread's run.
  TAPEGRAD_DEVICE Run own_run(const float* row) const {
    const auto* words = reinterpret_cast<const uint4*>(row) + (2 * tile.run());
    return Fetched{words[0], words[1]}.as<float>();
  }

  const T* x;
  PerChannel<T> weight, bias, shift;
  int channels, pixels, group_width, width;
  Divider slabs, groups;
  ColumnTile<threads> tile;
  bool silu;
};

/// Row number `row` of a block's shared memory.
TAPEGRAD_DEVICE float* shared_row(int row) {
  return shared_values<float, 8 * slab_threads>() + (row * slab_threads);
}

template <class T>
struct GroupNormProgram : Slabs<T> {
  enum Row : uint8_t { sums, squares, means, scatters, centres, gains, offsets };

  TAPEGRAD_DEVICE void operator()(int block) const {
    const Slabs<T>& s = *this;
    const auto slab = s.slab_of(block);
    const auto thread = static_cast<int>(threadIdx.x);
    const int c = slab.has_channel ? slab.channel : 0;
    const float gamma = s.weight(slab.n, c, 1);
    const float beta = s.bias(slab.n, c);
    const float shifted_by = s.shift(slab.n, c);
    const float own_pivot = s.x[(int64_t{slab.n} * s.pixels * s.channels) + c];

    // Distances from the first pixel, whose squares do not cancel as those of the values would.
    const Run pivot = slab.has_run ? fetch_run(s.x + slab.offset).template as<T>() : Run{};
    Run sum = {};
    Run square = {};
    s.template each_pixel<4, 1>(slab, {s.x}, [&](int64_t /*offset*/, const auto& fetched) {
      const Run in = fetched[0].template as<T>();
      const Run distance = run_of([&](int i) { return in[i] - pivot[i]; });
      sum = run_of([&](int i) { return sum[i] + distance[i]; });
      square = run_of([&](int i) { return square[i] + (distance[i] * distance[i]); });
    });
    s.tile.share(sum, shared_row(sums));
    s.tile.share(square, shared_row(squares));
    __syncthreads();

    const auto pixels = static_cast<float>(s.pixels);
    if (slab.has_channel) {
      const float total = s.tile.total(shared_row(sums), thread);
      shared_row(means)[thread] = own_pivot + shifted_by + (total / pixels);
      shared_row(scatters)[thread] =
          (s.tile.total(shared_row(squares), thread) - (total * total / pixels)) / pixels;
    }
    __syncthreads();

    if (slab.has_channel) {
      const auto [group, place] = s.group_of(slab);
      const auto [centre, variance] = joined_channels(thread - place);
      const float scale = 1 / std::sqrt((variance < 0 ? 0 : variance) + eps);
      shared_row(centres)[thread] = centre - shifted_by;
      shared_row(gains)[thread] = scale * gamma;
      shared_row(offsets)[thread] = beta;
      if (place == 0) {
        mean[group] = centre;
        rstd[group] = scale;
      }
    }
    __syncthreads();

    const Run centre = s.own_run(shared_row(centres));
    const Run gain = s.own_run(shared_row(gains));
    const Run offset = s.own_run(shared_row(offsets));
    s.template each_pixel<4, 1>(slab, {s.x}, [&](int64_t at, const auto& fetched) {
      const Run in = fetched[0].template as<T>();
      const Run z = run_of([&](int i) { return ((in[i] - centre[i]) * gain[i]) + offset[i]; });
      store_run(y + at, s.silu ? run_of([&](int i) { return scalar::silu(z[i]).value; }) : z);
    });
  }

  /// The mean and the variance of the group that starts at this channel of the slab.
  TAPEGRAD_DEVICE std::array<float, 2> joined_channels(int first) const {
    const int count = this->group_width;
    float centre = 0;
    for (int c = first; c < first + count; ++c) centre += shared_row(means)[c];
    centre /= static_cast<float>(count);
    float variance = 0;
    for (int c = first; c < first + count; ++c) {
      const float distance = shared_row(means)[c] - centre;
      variance += shared_row(scatters)[c] + (distance * distance);
    }
    return {centre, variance / static_cast<float>(count)};
  }

  T* y;
  float *mean, *rstd;
  float eps;
};

template <class T>
struct GroupNormBackwardProgram : Slabs<T> {
  enum Row : uint8_t { centres, gains, offsets, slopes, products, distances, by_scale, by_mean };

  TAPEGRAD_DEVICE void operator()(int block) const {
    const Slabs<T>& s = *this;
    const auto slab = s.slab_of(block);
    const auto thread = static_cast<int>(threadIdx.x);
    const auto [group, place] = s.group_of(slab);
    float gamma = 0;
    float scale = 0;
    if (slab.has_channel) {
      gamma = s.weight(slab.n, slab.channel, 1);
      scale = rstd[group];
      const float centre = mean[group] - s.shift(slab.n, slab.channel);
      shared_row(offsets)[thread] = s.bias(slab.n, slab.channel);
      shared_row(centres)[thread] = centre;
      shared_row(gains)[thread] = scale * gamma;
    }
    __syncthreads();

    const Run centre = s.own_run(shared_row(centres));
    const Run gain = s.own_run(shared_row(gains));
    const Run offset = s.own_run(shared_row(offsets));
    // x less its mean, and the gradient before SiLU.
    const auto centred_and_slope = [&](const auto& fetched) {
      const Run in = fetched[0].template as<T>();
      const Run slope = fetched[1].template as<T>();
      const Run distance = run_of([&](int i) { return in[i] - centre[i]; });
      const auto through = [&](int i) {
        return slope[i] * scalar::silu((distance[i] * gain[i]) + offset[i]).by_a;
      };
      return std::array{distance, s.silu ? run_of(through) : slope};
    };
    std::array<Run, 3> sums = {};
    s.template each_pixel<2, 2>(slab, {s.x, dy}, [&](int64_t /*offset*/, const auto& fetched) {
      const std::array<Run, 2> both = centred_and_slope(fetched);
      sums = {run_of([&](int i) { return sums[0][i] + both[1][i]; }),
              run_of([&](int i) { return sums[1][i] + (both[1][i] * both[0][i]); }),
              run_of([&](int i) { return sums[2][i] + both[0][i]; })};
    });
    for (int k = 0; k < 3; ++k) s.tile.share(sums[k], shared_row(slopes + k));
    __syncthreads();
    finish_channel(slab, place, gamma, scale);
    if (dx == nullptr) return;
    __syncthreads();

    const Run tilt = s.own_run(shared_row(centres));
    const Run level = s.own_run(shared_row(offsets));
    s.template each_pixel<2, 3>(slab, {s.x, dy, addend}, [&](int64_t at, const auto& fetched) {
      const std::array<Run, 2> both = centred_and_slope(fetched);
      const Run other = fetched[2].template as<T>();
      store_run(dx + at, run_of([&](int i) {
                  return (gain[i] * both[1][i]) - (tilt[i] * both[0][i]) - level[i] + other[i];
                }));
    });
  }

  /// Writes a channel's gradients. What flows back through its group's deviation and mean takes the
  /// place of its centre and its offset.
  TAPEGRAD_DEVICE void finish_channel(const typename Slabs<T>::Slab& slab, int place, float gamma,
                                      float scale) const {
    const Slabs<T>& s = *this;
    const auto thread = static_cast<int>(threadIdx.x);
    const int at = (slab.n * s.channels) + slab.channel;
    float slope = 0;
    if (slab.has_channel) {
      const float product = scale * s.tile.total(shared_row(products), thread);
      dweight[at] = product;
      dbias[at] = slope = s.tile.total(shared_row(slopes), thread);
      shared_row(by_scale)[thread] = gamma * product;
      shared_row(by_mean)[thread] = gamma * slope;
    }
    __syncthreads();
    if (!slab.has_channel) return;
    float tilt = 0;
    float level = 0;
    for (int c = thread - place; c < thread - place + s.group_width; ++c) {
      tilt += shared_row(by_scale)[c];
      level += shared_row(by_mean)[c];
    }
    const auto pixels = static_cast<float>(s.pixels);
    const float share = scale / (pixels * static_cast<float>(s.group_width));
    shared_row(centres)[thread] = tilt *= share * scale;
    shared_row(offsets)[thread] = level *= share;
    if (dshift == nullptr) return;
    dshift[at] = (scale * gamma * slope) - (tilt * s.tile.total(shared_row(distances), thread)) -
                 (level * pixels);
  }

  const T *dy, *addend;
  const float *mean, *rstd;
  T* dx;
  float *dweight, *dbias, *dshift;
};

/// Calls function.operator()<T>() if the arrays can be cut into slabs.
template <class Function>
bool with_slabs(const Normalization& norm, std::initializer_list<Array> arrays,
                const Function& function) {
  const Array& x = *arrays.begin();
  const auto is_aligned = [](const Array& array) { return !array || address_of(array) % 16 == 0; };
  const int64_t width = slab_width(x, norm.moments.mean.size(1));
  if (x.dtype() == float64 || width == 0 ||
      std::max(x.size(0) * x.size(1), x.size(2)) > INT32_MAX / 2 ||
      !std::ranges::all_of(arrays, is_aligned)) {
    return false;
  }
  with_float("group_norm", x.dtype(), [&]<class T>() {
    if constexpr (!std::is_same_v<T, double>)
      launch(x.size(0) * x.size(1) / width, function.template operator()<T>());
  });
  return true;
}

bool fused_group_norm(const Array& x, const double& eps, const Normalization& norm,
                      const Array& y) {
  return with_slabs(norm, {x, y}, [&]<class T>() {
    return GroupNormProgram<T>{{x, norm},
                               y.data<T>(),
                               norm.moments.mean.data<float>(),
                               norm.moments.rstd.data<float>(),
                               static_cast<float>(eps)};
  });
}

bool fused_group_norm_backward(const Array& x, const Normalization& norm, const Array& dy,
                               const Array& addend, const Array& dx,
                               const AffineGradients& affine) {
  if (!norm.moments.mean.is_contiguous() || !norm.moments.rstd.is_contiguous()) return false;
  return with_slabs(norm, {x, dy, addend, dx}, [&]<class T>() {
    return GroupNormBackwardProgram<T>{{x, norm},
                                       dy.data<const T>(),
                                       data_or_null<const T>(addend),
                                       norm.moments.mean.data<const float>(),
                                       norm.moments.rstd.data<const float>(),
                                       data_or_null<T>(dx),
                                       affine.weight.data<float>(),
                                       affine.bias.data<float>(),
                                       data_or_null<float>(affine.shift)};
  });
}

const bool fused_group_norm_filled =
    slots::fused_group_norm.set_tuned(cuda, fused_group_norm) &&
    slots::fused_group_norm_backward.set_tuned(cuda, fused_group_norm_backward);

}  // namespace
}  // namespace tapegrad::kernels::gpu
