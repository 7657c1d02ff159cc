#include "nn/diffusion/classes.h"

#include <algorithm>

#include "core/check.h"
#include "io/file.h"
#include "tapegrad/autograd/ops/factories.h"

namespace tapegrad {
namespace {

class Classes : public nn::Conditioner {
 public:
  Classes(std::vector<std::string> names, bool has_none)
      : Conditioner(Json::object()), names_(std::move(names)), has_none_(has_none) {}

  NamedTensors encode(const NamedTensors& inputs) const override {
    const bool has_labels = inputs.contains("labels") && inputs.at("labels").defined();
    if (has_labels || !has_none_) return {{"labels", inputs["labels"]}};
    const Tensor& items = inputs["images"];
    return blank({{"labels", empty({items.size(0)}, {int64, items.device()})}});
  }

  NamedTensors blank(const NamedTensors& conditions) const override {
    if (!has_none_) return {};
    return {{"labels", full_like(conditions["labels"], static_cast<double>(names_.size()))}};
  }

  NamedTensors inputs(const SampleOptions& options, int64_t first, int64_t count) const override {
    std::vector<int64_t> labels(count, options.label.empty() ? 0 : index_of(options.label));
    for (int64_t i = 0; i < count && options.label.empty(); ++i) {
      labels[i] = (first + i) % std::ssize(names_);
    }
    return {{"labels", tensor(labels, {.dtype = int64})}};
  }

 private:
  int64_t index_of(const std::string& label) const {
    auto found = std::ranges::find(names_, label);
    if (found == names_.end()) {
      found = std::ranges::find(names_, io::normalized(label), io::normalized);
    }
    if (found != names_.end()) return found - names_.begin();
    const std::vector listed(names_.begin(),
                             names_.begin() + std::min<int64_t>(std::ssize(names_), 50));
    fail("sample: there is no class \"{}\"; the model's {} are {}{}", io::escaped(label),
         names_.size(), io::escaped(Json(listed).dump()),
         listed.size() < names_.size() ? " and more" : "");
  }

  std::vector<std::string> names_;
  bool has_none_;
};

}  // namespace

std::unique_ptr<nn::Conditioner> class_conditioner(std::vector<std::string> names, bool has_none) {
  return std::make_unique<Classes>(std::move(names), has_none);
}

NamedTensors classless(const DiffusionModel& model) {
  const int64_t none = std::ssize(model.config().classes);
  if (none >= model.network().sizes().num_class_embeds) return {};
  return {{"labels", tensor(std::vector{none}, {.dtype = int64})}};
}

}  // namespace tapegrad
