#include <memory>

#include "options.h"
#include "tapegrad/nn/lora.h"
#include "tapegrad/nn/saved_model.h"
#include "tapegrad/train/outputs.h"

namespace tapegrad::cli {
namespace {

enum class Format : uint8_t { diffusers, safetensors, nam };

struct ExportRequest {
  std::string model = {};
  std::string out = {};
  std::optional<Format> format = {};
  bool overwrite = false;
};

int run(const ExportRequest& request) {
  SavedModel model = SavedModel::load(request.model);
  model.weights = nn::merged_lora(model.weights);
  const std::string extension = io::extension(request.out);
  const Format format = request.format.value_or(extension == ".safetensors" ? Format::safetensors
                                                : extension == ".nam"       ? Format::nam
                                                                            : Format::diffusers);
  require_usage(format != Format::nam || extension == ".nam",
                "--out must end in .nam, by which players know the format");
  train::Outputs outputs(request.overwrite);
  outputs.reads_model(request.model);
  for (const std::string& file :
       format == Format::diffusers ? diffusers_files(request.out) : std::vector{request.out}) {
    outputs.claim(file);
  }
  if (format == Format::diffusers) model.save_diffusers(request.out);
  if (format == Format::safetensors) model.save_safetensors(request.out);
  if (format == Format::nam) model.save_nam(request.out);
  fmt::print("{}\n", io::escaped(request.out));
  return 0;
}

}  // namespace

Command export_command() {
  const auto request = std::make_shared<ExportRequest>();
  return {.name = "export",
          .summary = "Write a model's averaged weights for other programs",
          .example = "tapegrad export runs/sprites --format diffusers --out sprites-pipeline",
          .options = {model_option(request->model),
                      required(text_option("out", "PATH", request->out,
                                           "The folder or the file to write")),
                      choice_option("format", request->format,
                                    {{"diffusers", Format::diffusers},
                                     {"safetensors", Format::safetensors},
                                     {"nam", Format::nam}},
                                    "A pipeline folder, one file, or an effect for Neural Amp "
                                    "Modeler (default: as --out suggests)"),
                      overwrite_option(request->overwrite)},
          .run = [request] { return run(*request); }};
}

}  // namespace tapegrad::cli
