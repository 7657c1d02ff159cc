#include "tapegrad/train/apply.h"

#include <memory>

#include "options.h"
#include "progress.h"
#include "tapegrad/train/fit.h"

namespace tapegrad::cli {
namespace {

struct ApplyRequest {
  std::string model = {};
  train::ApplyOptions apply = {};
  std::optional<Device> device = {};
  bool overwrite = false;
};

int run(const ApplyRequest& request) {
  train::ApplyOptions options = request.apply;
  options.device = train::choose_device(request.device);
  options.outputs =
      train::Outputs(request.overwrite).reads_model(request.model).spares_data_of(request.model);
  {
    const SavedModel model = SavedModel::load(request.model);
    ProgressBar bar(is_folder(options.in) ? "file" : model.task() == "effect" ? "second" : "step");
    options.sample.progress = bar.follower();
    train::apply(model, options);
  }
  fmt::print("{}\n", io::escaped(options.out));
  return 0;
}

}  // namespace

Command apply_command() {
  const auto request = std::make_shared<ApplyRequest>();
  train::ApplyOptions& apply = request->apply;
  return {
      .name = "apply",
      .summary = "Run an effect or a model of pairs on a file or a folder",
      .example = "tapegrad apply runs/colour --in outlines --out coloured",
      .options = joined(
          {{model_option(request->model),
            required(text_option("in", "PATH", apply.in,
                                 "A picture or a clip of any size, or a folder")),
            required(text_option("out", "PATH", apply.out,
                                 "A .png or a clip, or a folder in which they keep their names")),
            overwrite_option(request->overwrite)},
           steering_options(apply.sample),
           {train::device_option(request->device), threads_option()}}),
      .run = [request] { return run(*request); }};
}

}  // namespace tapegrad::cli
