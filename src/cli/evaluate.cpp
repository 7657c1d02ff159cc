#include <memory>

#include "flags.h"
#include "tapegrad/io/json.h"
#include "tapegrad/train/fit.h"

namespace tapegrad::cli {
namespace {

struct EvaluateRequest {
  std::string model = {};
  train::EvaluateOptions evaluate = {};
};

int run(const EvaluateRequest& options) {
  io::Json line = io::Json::object();
  for (const auto& [name, mean] :
       train::evaluate(SavedModel::load(options.model), options.evaluate)) {
    line.set(name, mean);
  }
  fmt::print("{}\n", line.dump());
  return 0;
}

}  // namespace

Command evaluate_command() {
  const auto options = std::make_shared<EvaluateRequest>();
  train::EvaluateOptions& evaluate = options->evaluate;
  std::vector<Flag> flags = {
      model_flag(options->model),
      required(text_flag("--data", "PATH", evaluate.data,
                         "The data; if it is split, the held-out part")),
      text_flag("--label-pattern", "REGEX", evaluate.label_pattern,
                "Where file names hold the class (default: as in training)"),
      device_flag(evaluate.device),
      threads_flag(),
  };
  add_array_flags(flags, evaluate.array);
  return {.name = "evaluate",
          .summary = "Print a model's loss on some data, with fixed noise, as JSON",
          .example = "tapegrad evaluate runs/sprites --data unseen-sprites",
          .flags = flags,
          .run = [options] { return run(*options); }};
}

}  // namespace tapegrad::cli
