#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/arithmetic.h"
#include "kernels/cpu/split.h"

// Convolutions of a few channels. Time runs along the lanes of a vector, so any number of channels
// fills them, and a sample's value does not depend on where a block begins.

namespace tapegrad::kernels {

/// Outputs are computed in groups of this many, so a signal has room for whole groups.
inline constexpr int64_t output_group = 4;
/// A range is computed up to the next multiple of this many samples.
inline constexpr int64_t time_unit = 32;

struct alignas(64) CacheLine {
  std::array<float, 16> floats;
};

/// The channels of a signal, each from its sample 0, before which it may have others.
struct Rows {
  /// Rows that lie an odd number of lines apart spread over the cache.
  static int64_t stride_for(int64_t samples) { return 16 * (ceil_div(samples, 16) | 1); }

  float* operator[](int64_t channel) const { return data + (channel * stride); }
  Rows from(int64_t time) const { return {data + time, stride}; }
  explicit operator bool() const { return data != nullptr; }

  float* data = nullptr;
  int64_t stride = 0;
};

/// A matrix with a column for each channel of each tap, one for the sound that is mixed in, and one
/// for the bias.
struct Filter {
  Filter(int64_t outputs, int64_t channels, int64_t taps, int64_t dilation)
      : outputs(round_up(outputs, output_group)),
        channels(channels),
        taps(taps),
        dilation(dilation),
        values(this->outputs * columns()) {}

  int64_t mix_column() const { return taps * channels; }
  int64_t bias_column() const { return mix_column() + 1; }
  int64_t columns() const { return mix_column() + 2; }
  /// From the first tap to the last.
  int64_t reach() const { return (taps - 1) * dilation; }

  /// Where an entry lies in `values`.
  int64_t place(int64_t output, int64_t column) const {
    return (output / output_group * columns() + column) * output_group + (output % output_group);
  }

  int64_t outputs;
  int64_t channels;
  int64_t taps;
  int64_t dilation;
  std::vector<float> values;
};

struct Activation {
  enum class Kind : uint8_t { none, tanh, leaky_relu };

  Kind kind = Kind::none;
  float slope = 0;
};

/// What the taps read, the first of them at the time of the result.
struct FilterInput {
  Rows rows;
  /// Null leaves its column out.
  const float* sound = nullptr;
};

/// out = activation(the filtered input + plus), which from `sum_start` on is also added to `sum`.
struct FilterOutput {
  Rows out;
  Activation activation = {};
  Rows plus = {};
  Rows sum = {};
  int64_t sum_start = 0;
};

void run_filter(const Filter& filter, const FilterInput& input, const FilterOutput& output,
                Range times);

// These take whole units of time, and at most this many samples.
inline constexpr int64_t gradient_block = 1024;

/// Adds to `gradient`, which is laid out as the filter's values are.
void filter_gradient(const Filter& filter, const FilterInput& input, Rows dy, Range times,
                     float* gradient);

/// Turns the gradient of a = activation(z), which is da + dsum, into that of z, in place of da.
void activation_gradient(const Activation& activation, int64_t channels, Rows a, Rows dsum, Rows da,
                         Range times);

}  // namespace tapegrad::kernels
