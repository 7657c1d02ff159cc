#include "kernels/cpu/effects/filter.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/effects/filter.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

#include "kernels/cpu/gemm/pack.inc"

#include "kernels/cpu/math.inc"

namespace {

using Kind = Activation::Kind;

constexpr int group = output_group;
constexpr int vectors = 2;
static_assert(time_unit % (vectors * lanes) == 0);
/// So many rows are more streams than a processor follows by itself.
constexpr int64_t ahead = 64;

template <Kind kind>
TAPEGRAD_INLINE Pack activated(Pack z, Pack slope) {
  if constexpr (kind == Kind::tanh) return tanh(z);
  if constexpr (kind == Kind::leaky_relu) return select(z > Pack(0), z, z * slope);
  return z;
}

template <Kind kind>
void filter_with(const Filter& filter, const FilterInput input, const FilterOutput output,
                 Range times) {
  const int64_t channels = filter.channels;
  const int64_t dilation = filter.dilation;
  const int64_t taps = filter.taps;
  const Pack slope(output.activation.slope);
  for (int64_t t = times.begin; t < times.end; t += vectors * lanes) {
    const bool sums = output.sum && t >= output.sum_start;
    for (int64_t c = 0; c < channels; ++c)
      __builtin_prefetch(input.rows[c] + t + filter.reach() + ahead);
    const float* weights = filter.values.data();
    for (int64_t first = 0; first < filter.outputs; first += group) {
      const float* bias = weights + (filter.bias_column() * group);
      std::array<std::array<Pack, vectors>, group> z = {};
      unroll<group>([&](int o) TAPEGRAD_INLINED {
        unroll<vectors>([&](int v) TAPEGRAD_INLINED { z[o][v] = Pack(hn::Set(Tag(), bias[o])); });
      });
      const auto take = [&](const float* row) TAPEGRAD_INLINED {
        std::array<Pack, vectors> x = {};
        unroll<vectors>([&](int v) TAPEGRAD_INLINED { x[v] = load(row + (v * lanes)); });
        unroll<group>([&](int o) TAPEGRAD_INLINED {
          const Pack weight = hn::Set(Tag(), weights[o]);
          unroll<vectors>([&](int v) TAPEGRAD_INLINED { z[o][v] = fma(weight, x[v], z[o][v]); });
        });
        weights += group;
      };
      for (int64_t tap = 0; tap < taps; ++tap) {
        const float* row = input.rows.data + t + (tap * dilation);
#pragma GCC unroll 4
        for (int64_t c = 0; c < channels; ++c, row += input.rows.stride) take(row);
      }
      if (input.sound != nullptr) take(input.sound + t);
      weights = bias + group;

      // Calls visit(value, its place among the rows).
      const auto each = [&](Rows rows, const auto& visit) TAPEGRAD_INLINED {
        float* row = rows[first] + t;
        unroll<group>([&](int o) TAPEGRAD_INLINED {
          float* at = advance(row, rows.stride);
          __builtin_prefetch(at + ahead);
          unroll<vectors>([&](int v) TAPEGRAD_INLINED { visit(z[o][v], at + (v * lanes)); });
        });
      };
      if (output.plus)
        each(output.plus, [](Pack& y, const float* at) TAPEGRAD_INLINED { y += load(at); });
      each(output.out, [&](Pack& y, float* at) TAPEGRAD_INLINED {
        y = activated<kind>(y, slope);
        store(y, at);
      });
      if (sums)
        each(output.sum, [](Pack y, float* at) TAPEGRAD_INLINED { put(y, at, Whole(), true); });
    }
  }
}

void run_filter(const Filter& filter, const FilterInput& input, const FilterOutput& output,
                Range times) {
  switch (output.activation.kind) {
    case Kind::none:
      return filter_with<Kind::none>(filter, input, output, times);
    case Kind::tanh:
      return filter_with<Kind::tanh>(filter, input, output, times);
    case Kind::leaky_relu:
      return filter_with<Kind::leaky_relu>(filter, input, output, times);
  }
}

void filter_gradient(const Filter& filter, const FilterInput& input, Rows dy, Range times,
                     float* gradient) {
  constexpr int columns = 3;
  alignas(CacheLine) std::array<float, gradient_block> ones;
  std::ranges::fill(ones, 1);
  // Without the sound, the bias takes its turn. Spare turns read the ones too.
  const int64_t count = filter.columns() - (input.sound != nullptr ? 0 : 1);
  const auto source = [&](int64_t turn) -> const float* {
    if (turn >= count - 1) return ones.data();
    if (turn == filter.mix_column()) return input.sound + times.begin;
    return input.rows[turn % filter.channels] + times.begin +
           (turn / filter.channels * filter.dilation);
  };
  int64_t round = 0;
  for (int64_t first = 0; first < filter.outputs; first += group) {
    const Rows rows = {dy[first] + times.begin, dy.stride};
    for (int64_t turn = 0; turn < count; turn += columns) {
      const std::array sources = {source(turn), source(turn + 1), source(turn + 2)};
      // The block before is next, and comes from memory. Each round fetches one of its rows.
      const float* due = source(std::min(round++, filter.channels));
      std::array<std::array<Pack, group>, columns> sums = {};
      unroll<columns * group>([&](int i)
                                  TAPEGRAD_INLINED { sums[i / group][i % group] = Pack(0); });
      for (int64_t t = 0; t < times.size(); t += lanes) {
        prefetch(due + t, -gradient_block);
        std::array<Pack, columns> x = {};
        unroll<columns>([&](int c) TAPEGRAD_INLINED { x[c] = load(sources[c] + t); });
        unroll<group>([&](int o) TAPEGRAD_INLINED {
          const Pack d = load(rows[o] + t);
          unroll<columns>([&](int c) TAPEGRAD_INLINED { sums[c][o] = fma(d, x[c], sums[c][o]); });
        });
      }
      unroll<columns>([&](int c) TAPEGRAD_INLINED {
        if (turn + c >= count) return;
        float* to =
            gradient + filter.place(first, turn + c == count - 1 ? filter.bias_column() : turn + c);
        unroll<group>([&](int o) TAPEGRAD_INLINED { to[o] += total(sums[c][o]); });
      });
    }
  }
}

void activation_gradient(const Activation& activation, int64_t channels, Rows a, Rows dsum, Rows da,
                         Range times) {
  const bool is_tanh = activation.kind == Kind::tanh;
  const Pack negative(activation.slope);
  for (int64_t c = 0; c < channels; ++c) {
    for (int64_t t = times.begin; t < times.end; t += lanes) {
      const Pack y = load(a[c] + t);
      const Pack slope = is_tanh ? Pack(1) - (y * y) : select(y > Pack(0), Pack(1), negative);
      store((load(da[c] + t) + load(dsum[c] + t)) * slope, da[c] + t);
    }
  }
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {

HWY_EXPORT(run_filter);
HWY_EXPORT(filter_gradient);
HWY_EXPORT(activation_gradient);

void run_filter(const Filter& filter, const FilterInput& input, const FilterOutput& output,
                Range times) {
  HWY_DYNAMIC_DISPATCH(run_filter)(filter, input, output, times);
}

void filter_gradient(const Filter& filter, const FilterInput& input, Rows dy, Range times,
                     float* gradient) {
  HWY_DYNAMIC_DISPATCH(filter_gradient)(filter, input, dy, times, gradient);
}

void activation_gradient(const Activation& activation, int64_t channels, Rows a, Rows dsum, Rows da,
                         Range times) {
  HWY_DYNAMIC_DISPATCH(activation_gradient)(activation, channels, a, dsum, da, times);
}

}  // namespace tapegrad::kernels
#endif
