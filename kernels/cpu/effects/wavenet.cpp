#include "kernels/cpu/effects/wavenet.h"

#include "kernels/cpu/effects/streams.h"
#include "kernels/cpu/scratch.h"
#include "tapegrad/core/threads.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::kernels {
namespace {

/// So many samples go through all layers together, within the second level of the cache.
constexpr int64_t forward_block = 256;

/// Clips are cut only to give idle threads work, since each piece repeats its context.
int64_t pieces_per_clip(const Circuit& circuit, int64_t clips, int64_t samples) {
  const int64_t most = 2 * samples / std::max<int64_t>(circuit.context, 256);
  return std::max<int64_t>(std::min(num_threads() / std::max<int64_t>(clips, 1), most), 1);
}

/// Where the signals of a piece lie. Its results are the times from 0 to `end`, and each signal
/// starts at the first whole unit that one of those depends on.
struct PieceLayout {
  PieceLayout(const Circuit& circuit, int64_t samples, int64_t parts)
      : samples(samples),
        parts(parts),
        end(round_up(ceil_div(samples, parts), time_unit)),
        starts(circuit.signals.size()) {
    const auto need = [&](int signal, int64_t time) {
      if (signal != Circuit::none) starts[signal] = std::min(starts[signal], time);
    };
    for (size_t i = circuit.steps.size(); i-- > 0;) {
      const Circuit::Step& step = circuit.steps[i];
      if (step.sum != Circuit::none) need(step.out, starts[step.sum]);
      need(step.plus, starts[step.out]);
      need(step.in, starts[step.out] - round_up(step.filter.reach(), time_unit));
    }
    for (size_t i = 0; i < starts.size(); ++i) {
      offsets.push_back(floats);
      floats += circuit.signals[i].rows * stride(i);
    }
  }

  int64_t stride(size_t signal) const { return Rows::stride_for(end - starts[signal]); }

  std::vector<Rows> rows(const Array& signals, int64_t piece) const {
    std::vector<Rows> all(starts.size());
    for (size_t i = 0; i < all.size(); ++i)
      all[i] = {signals.data<float>() + (piece * floats) + offsets[i] - starts[i], stride(i)};
    return all;
  }

  /// A piece's results among those of its clip.
  Range results(int64_t piece) const { return part_of(samples, parts, piece % parts); }

  int64_t samples;
  int64_t parts;
  int64_t end;
  std::vector<int64_t> starts;
  std::vector<int64_t> offsets;
  int64_t floats = 0;
};

/// The filter that takes the gradient of a step's result to that of some of its columns.
Filter transposed(const Filter& filter, int64_t first_column, int64_t channels, int64_t taps) {
  Filter back(channels, filter.outputs, taps, filter.dilation);
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t o = 0; o < filter.outputs; ++o) {
        back.values[back.place(c, ((taps - 1 - tap) * filter.outputs) + o)] =
            filter.values[filter.place(o, first_column + (tap * channels) + c)];
      }
    }
  }
  return back;
}

/// Takes pieces back through the steps.
class Backward {
 public:
  Backward(const Circuit& circuit, const PieceLayout& layout, bool wants_sound)
      : circuit_(circuit), layout_(layout), wants_sound_(wants_sound) {
    int64_t reach = 0;
    for (const Circuit::Step& step : circuit.steps) {
      const Filter& filter = step.filter;
      to_input_.push_back(transposed(filter, 0, filter.channels, filter.taps));
      to_sound_.push_back(transposed(filter, filter.mix_column(), 1, 1));
      reach = std::max(reach, filter.reach());
      weights += std::ssize(filter.values);
    }
    stride_ = Rows::stride_for(layout.end + reach - layout.starts[0]);
    for (const Circuit::Signal& signal : circuit.signals) {
      const bool is_own = signal.gradient == std::ssize(offsets_);
      offsets_.push_back(is_own ? floats : offsets_[signal.gradient]);
      if (is_own) floats += signal.rows * stride_;
    }
  }

  Rows gradient(float* scratch, size_t signal) const {
    return {scratch + offsets_[signal] - layout_.starts[0], stride_};
  }

  /// `scratch` holds zeros and the gradient of the result. Adds to `packed`.
  void run(std::span<const Rows> signals, float* scratch, float* packed) const {
    packed += weights;
    for (size_t i = circuit_.steps.size(); i-- > 0;) {
      const Circuit::Step& step = circuit_.steps[i];
      packed -= step.filter.values.size();
      const Rows dy = gradient(scratch, step.out);
      const Rows dx = gradient(scratch, step.in);
      const Rows dsound = gradient(scratch, 0);
      // The taps of the way back look ahead, to blocks that are done.
      for (int64_t end = layout_.end; end > layout_.starts[step.in]; end -= gradient_block) {
        const Range block = {std::max(end - gradient_block, layout_.starts[step.in]), end};
        const Range own = {std::max(block.begin, layout_.starts[step.out]), end};
        if (step.sum != Circuit::none) {
          activation_gradient(step.activation, step.filter.outputs, signals[step.out],
                              gradient(scratch, step.sum), dy, own);
        }
        if (own.size() > 0)
          filter_gradient(step.filter, Circuit::input(step, signals), dy, own, packed);
        if (step.mixes && wants_sound_) run_filter(to_sound_[i], {dy}, {dsound, {}, dsound}, own);
        // Nothing else reads what a residual step does, so its gradient starts here.
        if (step.in != 0 || wants_sound_)
          run_filter(to_input_[i], {dy}, {dx, {}, step.plus == Circuit::none ? dx : Rows()}, block);
      }
    }
  }

  /// The sizes of `scratch` and of `packed`.
  int64_t floats = 0;
  int64_t weights = 0;

 private:
  const Circuit& circuit_;
  const PieceLayout& layout_;
  bool wants_sound_;
  std::vector<Filter> to_input_;
  std::vector<Filter> to_sound_;
  int64_t stride_ = 0;
  std::vector<int64_t> offsets_;
};

}  // namespace

Array play_wavenet(const Circuit& circuit, const Array& x) {
  const Array y = Array::empty({x.size(0), x.size(1) - circuit.context});
  const int64_t parts = pieces_per_clip(circuit, y.size(0), y.size(1));
  for_tasks(y.size(0) * parts, num_threads(), [&](int64_t piece, int64_t /*thread*/) {
    const Range own = part_of(y.size(1), parts, piece % parts);
    const float* in = x.select(0, piece / parts).data<float>() + own.begin;
    WaveNetStream stream(circuit);
    stream.process(in, std::vector<float>(circuit.context).data(), circuit.context);
    stream.process(in + circuit.context, y.select(0, piece / parts).data<float>() + own.begin,
                   own.size());
  });
  return y;
}

WaveNetResult wavenet_forward(const Circuit& circuit, const Array& x) {
  const Array y = Array::empty({x.size(0), x.size(1) - circuit.context});
  const PieceLayout layout(circuit, y.size(1), pieces_per_clip(circuit, y.size(0), y.size(1)));
  const Array signals = Array::empty({y.size(0) * layout.parts, layout.floats});
  for_tasks(signals.size(0), num_threads(), [&](int64_t piece, int64_t /*thread*/) {
    const std::vector<Rows> rows = layout.rows(signals, piece);
    const Range own = layout.results(piece);
    const float* in = x.select(0, piece / layout.parts).data<float>() + circuit.context + own.begin;
    for (int64_t t = layout.starts[0]; t < layout.end; ++t)
      rows[0].data[t] = t >= -circuit.context && t < own.size() ? in[t] : 0;
    for (int64_t t = layout.starts[0]; t < layout.end; t += forward_block) {
      for (const Circuit::Step& step : circuit.steps) {
        Circuit::run(
            step, rows,
            {std::max(t, layout.starts[step.out]), std::min(t + forward_block, layout.end)},
            step.sum == Circuit::none ? 0 : layout.starts[step.sum]);
      }
    }
    std::copy_n(rows.back().data, own.size(),
                y.select(0, piece / layout.parts).data<float>() + own.begin);
  });
  return {y, signals};
}

void wavenet_backward(const Circuit& circuit, const Array& signals, const Array& dy,
                      const Gradient& dx, const WaveNetStacks<Array>& gradients) {
  const int64_t pieces = signals.size(0);
  if (pieces == 0) return;
  const PieceLayout layout(circuit, dy.size(1), pieces / dy.size(0));
  const Backward backward(circuit, layout, dx.array.defined());
  const auto threads = static_cast<int>(std::min<int64_t>(num_threads(), pieces));
  const Scratch scratch(threads, backward.floats);
  const Array packed = zeros({pieces, backward.weights});
  const Array dsound = Array::empty({dx ? pieces : 0, circuit.context + layout.end});
  for_tasks(pieces, threads, [&](int64_t piece, int64_t thread) {
    const Range own = layout.results(piece);
    std::fill_n(scratch[thread], backward.floats, 0);
    std::copy_n(dy.select(0, piece / layout.parts).data<float>() + own.begin, own.size(),
                backward.gradient(scratch[thread], circuit.signals.size() - 1).data);
    backward.run(layout.rows(signals, piece), scratch[thread],
                 packed.select(0, piece).data<float>());
    if (!dx) return;
    const float* from = backward.gradient(scratch[thread], 0).data;
    float* to = dsound.select(0, piece).data<float>() + circuit.context;
    for (int64_t t = -circuit.context; t < layout.end; ++t)
      to[t] = t < layout.starts[0] ? 0 : from[t];
  });

  if (dx && !dx.add) copy(zeros({}), dx.array);
  // In a fixed order, whichever thread took a piece.
  float* total = packed.data<float>();
  for (int64_t piece = 0; piece < pieces; ++piece) {
    for (int64_t i = 0; piece > 0 && i < backward.weights; ++i)
      total[i] += total[(piece * backward.weights) + i];
    if (!dx) continue;
    const Range own = layout.results(piece);
    const int64_t count = circuit.context + own.size();
    assign(dsound.select(0, piece).narrow(0, 0, count),
           Gradient(dx.array.select(0, piece / layout.parts).narrow(0, own.begin, count), true));
  }
  circuit.add_gradients(total, gradients);
}

}  // namespace tapegrad::kernels
