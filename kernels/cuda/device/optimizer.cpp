// The optimiser's kernels for many float32 parameters at once. The tables that say where those lie
// travel as kernel arguments, so nothing is uploaded and a graph holds them.

#include "kernels/slots/optimizer.h"

#include <algorithm>

#include "kernels/portable/update_target.h"

namespace tapegrad::kernels {
namespace {

/// As many as fit the 4 KB of a kernel's arguments.
constexpr int table_size = 48;

/// Arrays that are laid end to end, each starting on a new warp.
template <class Entry>
struct Table {
  struct Place {
    int entry;
    /// It may be beyond the array's end, in the gap before the next.
    int64_t index;
  };

  void add(const Entry& entry, int64_t count) {
    entries[size] = entry;
    starts[size++] = total;
    total += round_up(count, 32);
  }

  TAPEGRAD_HD Place find(int64_t i) const {
    int entry = 0;
    for (int step = 32; step > 0; step /= 2) {
      if (entry + step < size && starts[entry + step] <= i) entry += step;
    }
    return {entry, i - starts[entry]};
  }

  std::array<Entry, table_size> entries{};
  std::array<int64_t, table_size> starts{};
  int size = 0;
  int64_t total = 0;
};

template <class Item>
std::span<const Item> take_tableful(std::span<const Item>& items) {
  const std::span<const Item> taken = items.first(std::min<size_t>(items.size(), table_size));
  items = items.subspan(taken.size());
  return taken;
}

struct Values {
  const float* data;
  int64_t count;
};

/// Adds to the sum of squares of the earlier gradients, and takes the root after the last.
void add_squares(double* norm, std::span<const Array> gradients, bool is_first, bool is_last) {
  Table<Values> table;
  for (const Array& x : gradients) table.add({x.data<float>(), x.numel()}, x.numel());
  sum_rows<double>(
      1, table.total,
      [=] TAPEGRAD_HD(int64_t /*row*/, int64_t i) {
        const auto [entry, index] = table.find(i);
        const Values& values = table.entries[entry];
        const double value = index < values.count ? values.data[index] : 0;
        return value * value;
      },
      [=] TAPEGRAD_HD(int64_t /*row*/, double sum) {
        if (!is_first) sum += *norm;
        *norm = is_last ? std::sqrt(sum) : sum;
      });
}

bool joint_norm(const Array& norm, const std::span<const Array>& gradients) {
  if (gradients.empty() || std::ranges::count(gradients, float64, &Array::dtype) > 0) return false;
  for (std::span<const Array> rest = gradients; !rest.empty();) {
    const std::span<const Array> some = take_tableful(rest);
    add_squares(norm.data<double>(), some, some.data() == gradients.data(), rest.empty());
  }
  return true;
}

struct Counter {
  UpdateRule rule;
  const double* lr;
  double* steps;
  bool has_gradient;
};

/// Works out each parameter's factors, and counts its step.
void prepare_updates(const double* control, std::span<const ParameterUpdate> updates,
                     UpdateFactors<float>* factors) {
  std::array<Counter, table_size> counters{};
  for (size_t i = 0; const ParameterUpdate& u : updates) {
    counters[i++] = {u.rule, u.lr.data<double>(), u.steps.data<double>(), u.gradient.defined()};
  }
  for_each(std::ssize(updates), 1, [=] TAPEGRAD_HD(int64_t i) {
    const Counter& counter = counters[i];
    factors[i] = update_factors<float>(counter.rule, control, *counter.lr, *counter.steps + 1);
    if (counter.has_gradient && control[Control::skipped] == 0) *counter.steps += 1;
  });
}

void apply_updates(const double* control, std::span<const ParameterUpdate> updates,
                   const UpdateFactors<float>* factors) {
  Table<UpdateTarget<float>> table;
  for (const ParameterUpdate& u : updates) table.add(UpdateTarget<float>(u), u.weight.numel());
  for_each(table.total, 8, [=] TAPEGRAD_HD(int64_t i) {
    const auto [entry, index] = table.find(i);
    const UpdateTarget<float>& target = table.entries[entry];
    if (control[Control::skipped] == 0 && index < target.count)
      target.update(index, factors[entry]);
  });
}

bool joint_update(const Array& control, const std::span<const ParameterUpdate>& updates) {
  const auto is_double = [](const ParameterUpdate& u) { return u.weight.dtype() == float64; };
  if (std::ranges::any_of(updates, is_double)) return false;
  const Array scratch = gpu::scratch<UpdateFactors<float>>(table_size);
  auto* factors = reinterpret_cast<UpdateFactors<float>*>(scratch.bytes());
  for (std::span<const ParameterUpdate> rest = updates; !rest.empty();) {
    const std::span<const ParameterUpdate> some = take_tableful(rest);
    prepare_updates(control.data<double>(), some, factors);
    apply_updates(control.data<double>(), some, factors);
  }
  return true;
}

const bool joint_filled = slots::gradient_norm.set_tuned(cuda, joint_norm) &&
                          slots::update_parameters.set_tuned(cuda, joint_update);

}  // namespace
}  // namespace tapegrad::kernels
