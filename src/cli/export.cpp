#include <memory>

#include "options.h"
#include "tapegrad/nn/lora.h"
#include "tapegrad/nn/models/effect_networks.h"
#include "tapegrad/nn/saved_model.h"
#include "tapegrad/train/outputs.h"

namespace tapegrad::cli {
namespace {

enum class Format : uint8_t { diffusers, safetensors, nam, onnx };

struct ExportRequest {
  std::string model = {};
  std::string out = {};
  std::optional<Format> format = {};
  bool overwrite = false;
  SampleOptions sample = {};
  VocodeOptions vocode = {};
  bool stream = false;
  /// The names of the graph's options that were given.
  std::vector<std::string> shaping = {};
};

Format format_of(const ExportRequest& request) {
  const std::string extension = io::extension(request.out);
  if (request.format) return *request.format;
  if (extension == ".safetensors") return Format::safetensors;
  if (extension == ".onnx") return Format::onnx;
  return extension == ".nam" ? Format::nam : Format::diffusers;
}

/// Which of the graph's options a model of this task takes.
bool takes(const std::string& task, const std::string& option) {
  if (task == "effect" || option == "stream") return task == "effect" && option == "stream";
  if (task == "vocoder") return option == "matching" || option == "steps" || option == "seed";
  return option != "matching";
}

void save_graph(const SavedModel& model, const ExportRequest& request) {
  const std::string& task = model.task();
  if (task != "image" && task != "vocoder" && task != "effect") {
    throw Error(
        fmt::format("{}: ONNX is for models of pictures, vocoders and effects, but its task is {}",
                    io::escaped(request.model), io::escaped(task)));
  }
  for (const std::string& option : request.shaping) {
    require_usage(takes(task, option), fmt::format("{} does not apply to a model of the task {}",
                                                   flag_of(option), task));
  }
  if (task == "image") return Pipeline(model).save_onnx(request.out, request.sample);
  if (task == "vocoder") {
    VocodeOptions options = request.vocode;
    options.steps = request.sample.steps.value_or(options.steps);
    options.seed = request.sample.seed;
    return Vocoder(model).save_onnx(request.out, options);
  }
  nn::Model(model).get<nn::EffectNetwork>().save_onnx(request.out, request.stream);
}

int run(const ExportRequest& request) {
  const Format format = format_of(request);
  require_usage(format != Format::nam || io::extension(request.out) == ".nam",
                "--out must end in .nam, by which players know the format");
  if (format != Format::onnx && !request.shaping.empty())
    throw OptionError(flag_of(request.shaping.front()) + " is for --format onnx");
  SavedModel model = SavedModel::load(request.model);
  model.weights = nn::merged_lora(model.weights);
  train::Outputs outputs(request.overwrite);
  outputs.reads_model(request.model);
  for (const std::string& file :
       format == Format::diffusers ? diffusers_files(request.out) : std::vector{request.out}) {
    outputs.claim(file);
  }
  if (format == Format::diffusers) model.save_diffusers(request.out);
  if (format == Format::safetensors) model.save_safetensors(request.out);
  if (format == Format::nam) model.save_nam(request.out);
  if (format == Format::onnx) save_graph(model, request);
  fmt::print("{}\n", io::escaped(request.out));
  return 0;
}

std::vector<Option> graph_options(ExportRequest& o) {
  std::vector<Option> all = joined(
      {steering_options(o.sample),
       {size_option("size", o.sample.width, o.sample.height,
                    "Of the pictures (default: as in training)"),
        matching_option(o.vocode),
        switch_option("stream", o.stream, "Give an effect a state, to play block by block")}});
  for (Option& option : all) {
    if (option.name == "class")
      option.help = "The one class to make (default: an input of the graph)";
    if (option.name == "seed")
      option.help = "Seeds any noise beside the graph's input (default: 0)";
    option.help += " [onnx]";
    option.set = [&o, name = option.name, set = option.set](const std::string& given) {
      set(given);
      o.shaping.push_back(name);
    };
  }
  return all;
}

}  // namespace

Command export_command() {
  const auto request = std::make_shared<ExportRequest>();
  const std::vector<Option> options = {
      model_option(request->model),
      required(text_option("out", "PATH", request->out, "The folder or the file to write")),
      choice_option("format", request->format,
                    {{"diffusers", Format::diffusers},
                     {"safetensors", Format::safetensors},
                     {"nam", Format::nam},
                     {"onnx", Format::onnx}},
                    "A pipeline folder, weights, an effect for Neural Amp Modeler, or a graph "
                    "(default: as --out suggests)"),
      overwrite_option(request->overwrite), threads_option()};
  return {.name = "export",
          .summary = "Write a model's averaged weights for other programs",
          .example = "tapegrad export runs/sprites --out sprites.onnx --steps 12",
          .options = joined({options, graph_options(*request)}),
          .run = [request] { return run(*request); }};
}

}  // namespace tapegrad::cli
