#include "tapegrad/nn/diffusion/tags.h"

#include "core/check.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/diffusion/pipeline.h"

namespace tapegrad::nn {
namespace {

/// Lets a table that starts at 0 catch up with the timestep's embedding in a short run.
constexpr double gain = 4;

const bool has_tags = register_component<Tags>("Tags");

}  // namespace

Tags::Tags(const Vocabulary& vocabulary, int64_t width)
    : Tags(Json::object({{"width", width}, {"tags", vocabulary.tags()}})) {}

Tags::Tags(const Json& config)
    : Conditioner(config),
      vocabulary_(config.get<std::vector<std::string>>("tags")),
      table_(add("table", Linear(1 + std::ssize(vocabulary_.tags()), config.get<int64_t>("width"),
                                 {.bias = false}))) {
  table_.weight.zero_();
  remember<Tags>(config);
}

NamedTensors Tags::encode(const NamedTensors& inputs) const {
  const Tensor& marks = inputs["tags"];
  require(marks.dim() == 2 && marks.size(1) == std::ssize(vocabulary_.tags()),
          "Tags: expected a row of {} marks for each sample, but got {}", vocabulary_.tags().size(),
          marks.array());
  // The first column says that there are tags at all. Without it, a rare one would leave a sample
  // much like the pictures that have no caption.
  const Tensor count = sum(marks, {1}, true);
  return {{"embedding", table_(gain * cat({count.clamp(0, 1), marks / sqrt(count.clamp(1))}, 1))}};
}

NamedTensors Tags::blank(const NamedTensors& conditions) const {
  return {{"embedding", zeros_like(conditions["embedding"])}};
}

NamedTensors Tags::inputs(const SampleOptions& options, int64_t /*first*/, int64_t count) const {
  vocabulary_.check(options.prompt);
  const Tensor row = vocabulary_.marks(options.prompt);
  return {{"tags", row.unsqueeze(0).expand({count, row.size(0)})}};
}

}  // namespace tapegrad::nn
