// The optimiser's kernels for float32. Each parameter is a job, and all of them share a launch.

#include "kernels/slots/optimizer.h"

#include "kernels/cuda/device/runs.h"
#include "kernels/portable/update_target.h"

namespace tapegrad::kernels::gpu {
namespace {

/// A dense array, in the order of its memory.
Operand flat(const Array& x, Use use = Use::read) {
  return Operand(x ? x.as_strided({x.numel()}, {1}) : x, use);
}

/// Writes the sum of squares of each block's part of x.
struct SquaresProgram {
  static constexpr int threads = 256;
  static constexpr bool is_joinable = true;
  static constexpr int runs_per_thread = 4;
  static int64_t blocks(const Array& x) {
    return ceil_div(x.numel(), int64_t{threads} * runs_per_thread * run_length);
  }

  TAPEGRAD_DEVICE void operator()(int block) const {
    const auto thread = static_cast<int>(threadIdx.x);
    double sum = 0;
    for (int turn = 0; turn < runs_per_thread; ++turn) {
      const Place place = place_of((((block * runs_per_thread) + turn) * threads) + thread, count);
      if (place.count <= 0) break;
      const Run run = x.load(place);
      for (int i = 0; i < run_length; ++i) sum += i < place.count ? double{run[i]} * run[i] : 0;
    }
    for (int gap = warp_size / 2; gap > 0; gap /= 2) sum += from_lane(sum, thread ^ gap);
    auto* warp_sums = shared_values<double, threads / warp_size>();
    if (thread % warp_size == 0) warp_sums[thread / warp_size] = sum;
    __syncthreads();
    if (thread > 0) return;
    for (int warp = 1; warp < threads / warp_size; ++warp) sum += warp_sums[warp];
    sums[block] = sum;
  }

  Operand x;
  int count;
  double* sums;
};

bool suits_operand(const Array& x) { return x.numel() == 0 || Operand::take(x); }

bool joint_norm(const Array& norm, const std::span<const Array>& gradients) {
  if (!std::ranges::all_of(gradients, suits_operand)) return false;
  int64_t blocks = 0;
  for (const Array& x : gradients) blocks += SquaresProgram::blocks(x);
  const Array partial = Array::empty({blocks}, float64, cuda);
  submit_together([&] {
    for (int64_t first = 0; const Array& x : gradients) {
      const AccessScope scope;
      const Array own = partial.narrow(0, first, SquaresProgram::blocks(x));
      launch(own.numel(), SquaresProgram{flat(x), static_cast<int>(x.numel()), own.data<double>()});
      first += own.numel();
    }
  });
  const auto* sums = partial.data<const double>();
  auto* result = norm.data<double>();
  sum_rows<double>(
      1, blocks, [=] TAPEGRAD_HD(int64_t /*row*/, int64_t block) { return sums[block]; },
      [=] TAPEGRAD_HD(int64_t /*row*/, double sum) { *result = std::sqrt(sum); });
  return true;
}

/// Works out a parameter's factors, and counts its step.
struct FactorsProgram {
  static constexpr int threads = warp_size;
  static constexpr bool is_joinable = true;

  TAPEGRAD_DEVICE void operator()(int /*block*/) const {
    if (threadIdx.x > 0) return;
    *factors = update_factors<float>(rule, control, *lr, *steps + 1);
    if (has_gradient && control[Control::skipped] == 0) *steps += 1;
  }

  UpdateRule rule;
  const double *control, *lr;
  double* steps;
  bool has_gradient;
  UpdateFactors<float>* factors;
};

struct UpdateProgram {
  static constexpr int threads = 256;
  static constexpr bool is_joinable = true;

  TAPEGRAD_DEVICE void operator()(int block) const {
    const Place place = place_of((block * threads) + static_cast<int>(threadIdx.x), count);
    if (place.count <= 0 || control[Control::skipped] != 0) return;
    const UpdateFactors<float> f = *factors;
    const auto load = [&](const Operand& x) { return x.fetch(place).as<float>(); };
    Run weights = load(weight);
    const Run averages = load(average);
    if (gradient) {
      const Run slopes = load(gradient);
      Run firsts = load(first);
      Run seconds = load(second);
      for (int i = 0; i < run_length; ++i) {
        const auto next =
            scalar::updated<float>({weights[i], firsts[i], seconds[i]}, slopes[i], f, bool{second});
        weights[i] = next.weight;
        firsts[i] = next.first;
        seconds[i] = next.second;
      }
      weight.store(place, weights);
      if (first) first.store(place, firsts);
      if (second) second.store(place, seconds);
    }
    if (average)
      average.store(place,
                    run_of([&](int i) { return scalar::averaged(averages[i], weights[i], f); }));
  }

  Operand weight, gradient, first, second, average;
  int count;
  const double* control;
  const UpdateFactors<float>* factors;
};

bool joint_update(const Array& control, const std::span<const ParameterUpdate>& updates) {
  if (!std::ranges::all_of(updates, suits_operand, &ParameterUpdate::weight)) return false;
  using Factors = UpdateFactors<float>;
  const Array factors = scratch<Factors>(std::ssize(updates));
  const auto each_update = [&](const auto& launch_one) {
    submit_together([&] {
      for (int64_t i = 0; i < std::ssize(updates); ++i) {
        const AccessScope scope;
        launch_one(updates[i], factors.select(0, i));
      }
    });
  };
  each_update([&](const ParameterUpdate& u, const Array& own) {
    launch(1, FactorsProgram{u.rule, control.data<const double>(), u.lr.data<const double>(),
                             u.steps.data<double>(), u.gradient.defined(),
                             reinterpret_cast<Factors*>(own.bytes())});
  });
  each_update([&](const ParameterUpdate& u, const Array& own) {
    launch(ceil_div(u.weight.numel(), int64_t{UpdateProgram::threads} * run_length),
           UpdateProgram{flat(u.weight, Use::write), flat(u.gradient),
                         flat(u.first_moment, Use::write), flat(u.second_moment, Use::write),
                         flat(u.average, Use::write), static_cast<int>(u.weight.numel()),
                         control.data<const double>(),
                         reinterpret_cast<const Factors*>(own.bytes_to_read())});
  });
  return true;
}

const bool joint_filled = slots::gradient_norm.set_tuned(cuda, joint_norm) &&
                          slots::update_parameters.set_tuned(cuda, joint_update);

}  // namespace
}  // namespace tapegrad::kernels::gpu
