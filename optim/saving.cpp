#include <algorithm>
#include <cmath>
#include <set>

#include "core/check.h"
#include "nn/module/state_dict.h"
#include "optim/optimizer_state.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::optim {
namespace {

using kernels::Control;

std::string group_key(size_t group, std::string_view option) {
  return text("group.{}.{}", group, option);
}

/// What a state calls a rule: the kernel's number for it, or else the FNV-1a hash of its name.
double kind_of(const ParameterGroup& group) {
  if (group.kernel != nullptr) return static_cast<double>(group.kernel->kind);
  uint32_t hash = 2166136261;
  for (const char letter : group.rule->name()) {
    hash = (hash ^ static_cast<uint8_t>(letter)) * 16777619;
  }
  return hash;
}

/// Calls visit(key, field) for each option that is saved, as a number.
template <class State, class Visit>
void for_each_option(State& state, const Visit& visit) {
  for (size_t i = 0; i < state.groups.size(); ++i) {
    auto& group = state.groups[i];
    visit(group_key(i, "base_lr"), group.base_lr);
    visit(group_key(i, "lr"), group.lr);
    for (const auto& option : group.rule->saved_options()) {
      std::visit([&](auto* field) { visit(group_key(i, option.first), *field); }, option.second);
    }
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
  StateDict all;
  const auto put = [&](const std::string& key, const Tensor& tensor) {
    require(all.emplace(key, tensor).second,
            "{}: {} would be saved twice; give the rule's state or option another name", state.name,
            key);
  };
  const double first_kind = kind_of(state.groups[0]);
  put("kind", number(first_kind));
  for (size_t i = 1; i < state.groups.size(); ++i) {
    const double kind = kind_of(state.groups[i]);
    if (kind != first_kind) put(group_key(i, "kind"), number(kind));
  }
  put("step", Tensor(state.control_value(Control::steps)));
  put("loss_scale", Tensor(state.control_value(Control::loss_scale)));
  put("good_steps", Tensor(state.control_value(Control::good_steps)));
  for_each_option(state, [&](const std::string& key, auto value) {
    put(key, number(static_cast<double>(value)));
  });
  const std::vector<std::string> keys = parameter_keys(state.entries);
  for (size_t i = 0; i < keys.size(); ++i) {
    const Entry& entry = state.entries[i];
    put("steps." + keys[i], Tensor(entry.steps));
    if (entry.average) put("ema." + keys[i], Tensor(entry.average));
    for (const auto& [name, tensor] : entry.state) put(name + "." + keys[i], tensor.detach());
  }
  return all;
}

/// Reads the numbers of a saved state.
struct Reader {
  double operator[](const std::string& key) const {
    const auto found = state.find(key);
    require(found != state.end(), "{}: the state has no {}", op, key);
    require(found->second.defined() && found->second.dim() == 0,
            "{}: {} must be one number, but is {}", op, key, found->second.array());
    const double value = found->second.item();
    require(!std::isnan(value), "{}: {} must be a number, but is {}", op, key, value);
    return value;
  }

  double within(const std::string& key, double least, double most) const {
    const double value = (*this)[key];
    require(value >= least && value <= most, "{}: {} must be from {} to {}, but is {}", op, key,
            least, most, value);
    return value;
  }

  double count(const std::string& key) const { return within(key, 0, 0x1p53); }

  void operator()(const std::string& key, double& field) const { field = (*this)[key]; }
  void operator()(const std::string& key, bool& field) const { field = within(key, 0, 1) != 0; }
  void operator()(const std::string& key, int64_t& field) const {
    field = static_cast<int64_t>(within(key, -0x1p53, 0x1p53));
  }
  void operator()(const std::string& key, EmaWarmup& field) const {
    const double value = within(key, 0, static_cast<double>(EmaWarmup::power));
    field = static_cast<EmaWarmup>(static_cast<int>(value));
  }

  std::string op;
  const StateDict& state;
};

/// Equips an entry if `given` has anything worth keeping for it. Otherwise it starts afresh, and
/// whatever `given` holds for it is passed over.
void prepare_entry(const OptimizerState& state, Entry& entry, const std::string& key,
                   bool was_stepped, StateDict& given) {
  state.equip(entry);
  if (was_stepped || state.groups[entry.group].only_averages()) return;
  std::vector<std::string> keys;
  if (entry.average) keys.push_back("ema." + key);
  for (const auto& [name, tensor] : entry.state) keys.push_back(name + "." + key);
  const auto is_given = [&](const std::string& own) { return given.contains(own); };
  if (entry.parameter.requires_grad() && std::ranges::all_of(keys, is_given)) return;
  for (const std::string& own : keys) given.erase(own);
  entry = {.parameter = entry.parameter, .group = entry.group, .steps = entry.steps};
}

}  // namespace

StateDict Optimizer::state_dict() const { return saved(state()); }

void Optimizer::load_state_dict(const StateDict& given) {
  OptimizerState next = state();
  const Reader read{.op = next.name + "::load_state_dict", .state = given};
  for (size_t i = 0; i < next.groups.size(); ++i) {
    ParameterGroup& group = next.groups[i];
    const std::string key = group_key(i, "kind");
    require(read[given.contains(key) ? key : "kind"] == kind_of(group),
            "{}: group {} is stepped by {}, but the state is that of another kind of optimiser",
            read.op, i, group.rule->name());
    group.renew_rule();
  }
  next.options.ema = given.contains("ema_decay") ? std::optional(EmaOptions{}) : std::nullopt;
  for_each_option(next, read);
  next.check_options();
  next.settle();

  StateDict wanted = given;
  const std::vector<std::string> keys = parameter_keys(next.entries);
  for (size_t i = 0; i < keys.size(); ++i) {
    prepare_entry(next, next.entries[i], keys[i], read.count("steps." + keys[i]) > 0, wanted);
  }
  StateDict own = saved(next);
  nn::compare_states(read.op, own, wanted);
  read.count("step");
  read.count("good_steps");
  require(read.within("loss_scale", 0, 0x1p127) > 0, "{}: loss_scale must be above 0", read.op);
  // A scale of 1 is what a run without loss scaling saves, and what it must keep.
  if (!next.options.loss_scaling || read["loss_scale"] == 1) own.erase("loss_scale");
  nn::copy_state(own, wanted);
  for (const ParameterGroup& group : next.groups) kernels::fill(group.device_lr, group.lr);
  state() = std::move(next);
}

}  // namespace tapegrad::optim
