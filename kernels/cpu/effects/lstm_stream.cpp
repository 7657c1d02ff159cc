#include "kernels/cpu/effects/streams.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/effects/lstm_stream.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

#include "kernels/cpu/gemm/pack.inc"

#include "kernels/cpu/math.inc"

namespace {

void run_cells(LstmStream::Cells& cells, const float* in, float* out, int64_t count) {
  const int64_t width = cells.width;
  const int64_t units = cells.units;
  for (int64_t t = 0; t < count; ++t) {
    const float* weights = cells.weights.data();
    const float* x = in + t;
    int64_t inputs = 1;
    for (int64_t layer = 0; layer < cells.layers; ++layer) {
      float* h = &cells.state[2 * layer * width];
      for (int64_t first = 0; first < units; first += lanes) {
        const float* column = weights + first;
        std::array<Pack, 4> gates = {};
        const auto take = [&](Pack value) TAPEGRAD_INLINED {
          unroll<4>([&](int g) TAPEGRAD_INLINED {
            gates[g] = fma(value, load(advance(column, width)), gates[g]);
          });
        };
        unroll<4>([&](int g) TAPEGRAD_INLINED { gates[g] = load(advance(column, width)); });
        for (int64_t i = 0; i < inputs; ++i) take(hn::Set(Tag(), x[i]));
        for (int64_t i = 0; i < units; ++i) take(hn::Set(Tag(), h[i]));
        float* memory = h + width + first;
        const Pack c = fma(sigmoid(gates[1]), load(memory), sigmoid(gates[0]) * tanh(gates[2]));
        store(c, memory);
        store(sigmoid(gates[3]) * tanh(c), &cells.next[first]);
      }
      std::ranges::copy(cells.next, h);
      weights += (1 + inputs + units) * 4 * width;
      x = h;
      inputs = units;
    }
    float sum = cells.head[units];
    for (int64_t i = 0; i < units; ++i) sum += cells.head[i] * x[i];
    out[t] = sum;
  }
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {

HWY_EXPORT(run_cells);

LstmStream::LstmStream(const std::vector<Layer>& layers, const Array& head, const Array& state)
    : cells_{std::ssize(layers), state.size(2), round_up(state.size(2), 16)} {
  const int64_t units = cells_.units;
  // Appends runs of the units, each filled up to the width.
  const auto append = [&](std::vector<float>& to, const float* from, int64_t runs, int64_t step) {
    for (int64_t i = 0; i < runs * units; ++i) {
      to.push_back(from[i * step]);
      if ((i + 1) % units == 0) to.resize(to.size() + cells_.width - units);
    }
  };
  for (const auto& [weight, bias] : layers) {
    append(cells_.weights, bias.data<float>(), 4, 1);
    for (int64_t column = 0; column < weight.size(1); ++column)
      append(cells_.weights, weight.data<float>() + column, 4, weight.size(1));
  }
  cells_.head.assign(head.data<float>(), head.data<float>() + head.numel());
  append(cells_.state, state.data<float>(), 2 * cells_.layers, 1);
  cells_.next.resize(cells_.width);
}

void LstmStream::process(const float* in, float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(run_cells)(cells_, in, out, count);
}

Array LstmStream::state() const {
  const Array state = Array::empty({cells_.layers, 2, cells_.units});
  for (int64_t i = 0; i < 2 * cells_.layers; ++i) {
    std::copy_n(&cells_.state[i * cells_.width], cells_.units,
                state.data<float>() + (i * cells_.units));
  }
  return state;
}

}  // namespace tapegrad::kernels
#endif
