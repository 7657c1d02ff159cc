#include <set>

#include "core/check.h"
#include "nn/module/state_dict.h"
#include "optim/optimizer_state.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::optim {
namespace {

using kernels::Control;

/// Calls visit(key, field) for each option that is saved, as a number.
template <class State, class Visit>
void for_each_option(State& state, const Visit& visit) {
  for (size_t i = 0; i < state.groups.size(); ++i) {
    auto& group = state.groups[i];
    const auto key = [&](const char* option) { return text("group.{}.{}", i, option); };
    visit(key("base_lr"), group.base_lr);
    visit(key("lr"), group.lr);
    visit(key("momentum"), group.rule.momentum);
    visit(key("beta2"), group.rule.beta2);
    visit(key("eps"), group.rule.eps);
    visit(key("weight_decay"), group.rule.weight_decay);
    visit(key("dampening"), group.rule.dampening);
    visit(key("nesterov"), group.rule.nesterov);
  }
  visit("max_grad_norm", state.options.max_grad_norm);
  if (auto& ema = state.options.ema) {
    visit("ema_decay", ema->decay);
    visit("ema_warmup", ema->warmup);
    visit("ema_power", ema->power);
  }
}

std::vector<std::string> parameter_keys(const std::vector<Entry>& entries) {
  std::vector<std::string> keys;
  keys.reserve(entries.size());
  for (const Entry& entry : entries) keys.push_back(entry.parameter.name());
  const std::set<std::string> distinct(keys.begin(), keys.end());
  if (distinct.size() < keys.size() || distinct.contains("")) {
    for (size_t i = 0; i < keys.size(); ++i) keys[i] = std::to_string(i);
  }
  return keys;
}

Tensor number(double value) { return full({}, value, {.dtype = float64}); }

/// Its tensors share the state's storage, apart from the options.
StateDict saved(const OptimizerState& state) {
  StateDict all = {{"kind", number(static_cast<double>(state.groups[0].rule.kind))},
                   {"step", Tensor(state.control_value(Control::steps))},
                   {"loss_scale", Tensor(state.control_value(Control::loss_scale))},
                   {"good_steps", Tensor(state.control_value(Control::good_steps))}};
  for_each_option(state, [&](const std::string& key, auto value) {
    all[key] = number(static_cast<double>(value));
  });
  const std::vector<std::string> keys = parameter_keys(state.entries);
  for (size_t i = 0; i < keys.size(); ++i) {
    const Entry& entry = state.entries[i];
    for (const auto& [prefix, array] :
         {std::pair{"first_moment.", entry.first_moment},
          std::pair{"second_moment.", entry.second_moment}, std::pair{"ema.", entry.average},
          std::pair{"steps.", entry.steps}}) {
      if (array) all[prefix + keys[i]] = Tensor(array);
    }
  }
  return all;
}

/// Reads the numbers of a saved state, none of which is ever negative.
struct Reader {
  double operator[](const std::string& key) const {
    const auto found = state.find(key);
    require(found != state.end(), "{}: the state has no {}", op, key);
    require(found->second.defined() && found->second.dim() == 0,
            "{}: {} must be one number, but is {}", op, key, found->second.array());
    const double value = found->second.item();
    require(value >= 0, "{}: {} must be at least 0, but is {}", op, key, value);
    return value;
  }

  double at_most(const std::string& key, double most) const {
    const double value = (*this)[key];
    require(value <= most, "{}: {} must be at most {}, but is {}", op, key, most, value);
    return value;
  }

  void operator()(const std::string& key, double& field) const { field = (*this)[key]; }
  void operator()(const std::string& key, bool& field) const { field = at_most(key, 1) != 0; }
  void operator()(const std::string& key, EmaWarmup& field) const {
    const double value = at_most(key, static_cast<double>(EmaWarmup::power));
    field = static_cast<EmaWarmup>(static_cast<int>(value));
  }

  std::string op;
  const StateDict& state;
};

}  // namespace

StateDict Optimizer::state_dict() const { return saved(state()); }

void Optimizer::load_state_dict(const StateDict& given) {
  OptimizerState next = state();
  const Reader read{.op = next.name + "::load_state_dict", .state = given};
  require(read["kind"] == static_cast<double>(next.groups[0].rule.kind),
          "{}: the state is that of another kind of optimiser", read.op);
  next.options.ema = given.contains("ema_decay") ? std::optional(EmaOptions{}) : std::nullopt;
  for_each_option(next, read);
  next.check_options();
  next.settle();

  StateDict own = saved(next);
  nn::compare_states(read.op, own, given);
  for (const auto& [key, tensor] : own) {
    if (key.starts_with("step") || key == "good_steps") read.at_most(key, 0x1p53);
  }
  require(read.at_most("loss_scale", 0x1p127) > 0, "{}: loss_scale must be above 0", read.op);
  // A scale of 1 is what a run without loss scaling saves, and what it must keep.
  if (!next.options.loss_scaling || read["loss_scale"] == 1) own.erase("loss_scale");
  nn::copy_state(own, given);
  for (const Group& group : next.groups) kernels::fill(group.device_lr, group.lr);
  state() = std::move(next);
}

}  // namespace tapegrad::optim
