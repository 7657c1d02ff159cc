#include <memory>

#include "flags.h"
#include "io/file.h"
#include "nn/saved/model_files.h"
#include "tapegrad/train/outputs.h"

namespace tapegrad::cli {
namespace {

enum class Format : uint8_t { diffusers, safetensors };

struct ExportRequest {
  std::string model = {};
  std::string out = {};
  std::optional<Format> format = {};
  bool overwrite = false;
};

int run(const ExportRequest& options) {
  const SavedModel model = SavedModel::load(options.model);
  const bool is_file = options.format ? options.format == Format::safetensors
                                      : io::extension(options.out) == ".safetensors";
  train::Outputs outputs(options.overwrite);
  outputs.reads_model(options.model);
  for (const std::string& file :
       is_file ? std::vector{options.out} : diffusers_files(options.out)) {
    outputs.claim(file);
  }
  is_file ? model.save_safetensors(options.out) : model.save_diffusers(options.out);
  fmt::print("{}\n", io::escaped(options.out));
  return 0;
}

}  // namespace

Command export_command() {
  const auto options = std::make_shared<ExportRequest>();
  return {.name = "export",
          .summary = "Write a model's averaged weights for other programs",
          .example = "tapegrad export runs/sprites --format diffusers --out sprites-pipeline",
          .flags = {model_flag(options->model),
                    required(text_flag("--out", "PATH", options->out,
                                       "The folder or the file to write")),
                    choice_flag(
                        "--format", options->format,
                        {{"diffusers", Format::diffusers}, {"safetensors", Format::safetensors}},
                        "A pipeline folder, or one file (default: as --out suggests)"),
                    overwrite_flag(options->overwrite)},
          .run = [options] { return run(*options); }};
}

}  // namespace tapegrad::cli
