#include <memory>

#include "options.h"
#include "tapegrad/io/json.h"
#include "tapegrad/train/fit.h"

namespace tapegrad::cli {
namespace {

struct EvaluateRequest {
  std::string model = {};
  train::EvaluateOptions evaluate = {};
};

int run(const EvaluateRequest& request) {
  io::Json line = io::Json::object();
  for (const auto& [name, mean] :
       train::evaluate(SavedModel::load(request.model), request.evaluate)) {
    line.set(name, mean);
  }
  fmt::print("{}\n", line.dump());
  return 0;
}

}  // namespace

Command evaluate_command() {
  const auto request = std::make_shared<EvaluateRequest>();
  train::EvaluateOptions& evaluate = request->evaluate;
  const std::vector<Option> options = {
      model_option(request->model),
      required(text_option("data", "PATH", evaluate.data,
                           "The data; if it is split, the held-out part")),
      text_option("input", "PATH", evaluate.input, "Its inputs, for an effect or a model of pairs"),
      text_option("label_pattern", "REGEX", evaluate.label_pattern,
                  "Where file names hold the class (default: as in training)"),
      train::delay_option(evaluate.delay),
      device_option(evaluate.device),
      threads_option(),
  };
  return {.name = "evaluate",
          .summary = "Print a model's loss on some data, with fixed noise, as JSON",
          .example = "tapegrad evaluate runs/sprites --data unseen-sprites",
          .options = joined({options, train::array_options(evaluate.array)}),
          .run = [request] { return run(*request); }};
}

}  // namespace tapegrad::cli
