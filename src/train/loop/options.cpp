#include "tapegrad/train/options.h"

#include "core/check.h"
#include "tapegrad/core/threads.h"

namespace tapegrad::train {
namespace {

Option optimizer_option(std::string& name) {
  Option option = choice_option("optimizer", name, {{"muon", "muon"}, {"adamw", "adamw"}},
                                "Muon steps the hidden weights, AdamW the rest (default: by task)");
  // So that a name which a program has set is checked, too.
  option.get = [&name] { return Json(name); };
  return option;
}

}  // namespace

Option device_option(std::optional<Device>& device) {
  return choice_option("device", device, {{"auto", std::nullopt}, {"cpu", cpu}, {"cuda", cuda}},
                       "Where to compute (default: auto, a GPU if one works)");
}

std::vector<Option> array_options(ArrayOptions& options) {
  auto& range = options.range;
  const auto set_range = [&range](const std::string& given) {
    const size_t comma = given.find(',');
    if (comma == std::string::npos) Option::reject("range", "LOW,HIGH, as in -1,1", given);
    range = {parse_number<double>("range", given.substr(0, comma)),
             parse_number<double>("range", given.substr(comma + 1))};
  };
  return {text_option("key", "NAME", options.key,
                      "The array that holds the images, in a file of several"),
          choice_option("layout", options.layout,
                        {{"nchw", AxisOrder::nchw}, {"nhwc", AxisOrder::nhwc}},
                        "That array's axes (default: as its shape suggests)"),
          {"range", "LOW,HIGH", "Its values of black and white (default: as its values suggest)",
           set_range,
           [&range] { return range ? Json(text("{},{}", range->first, range->second)) : Json(); }},
          text_option("labels", "NAME", options.labels,
                      "The array, npy file or column of the metadata that holds the labels")};
}

std::vector<Option> input_options(TrainOptions& options) {
  return {text_option("input", "PATH", options.input,
                      "What the model is given, to make the data's file of the same name"),
          text_option("validate_input", "PATH", options.validate_input,
                      "The same for the validation data (default: the held-out part of those)")};
}

Option delay_option(std::optional<int64_t>& delay) {
  constexpr int64_t most = int64_t{1} << 40U;
  return number_option("delay", delay,
                       "Samples by which an effect's data lags its input (default: found)", -most,
                       most);
}

std::vector<Option> run_options(TrainOptions& options) {
  auto& o = options;
  const auto every = [](const char* name, int64_t& steps, const char* help) {
    return number_option(name, steps, text("{} (default: {})", help, steps));
  };
  return {
      required(text_option("data", "PATH", o.data,
                           "A folder of images, clips or IDX files, or a file of arrays")),
      required(
          text_option("out", "RUN", o.out, "The folder for the checkpoint, metrics and samples")),
      switch_option("resume", o.resume, "Continue RUN if it has a checkpoint, else start it"),
      switch_option("overwrite", o.overwrite, "Start afresh in a RUN that exists"),
      text_option("model", "FILE", o.model,
                  "The network's JSON config (default: one that suits the data)"),
      text_option("init", "MODEL", o.init,
                  "Start from the weights of a run, export, .nam file or diffusers folder"),
      number_option("lora", o.lora, "Keep those weights, and train adapters of this rank", 1, 1024),
      text_option("validate", "PATH", o.validate,
                  "Data that is never trained on, for validation_loss"),
      number_option("steps", o.steps, "Steps in all (default: by the task and the data)", 1),
      number_option("minutes", o.minutes, "Take as many steps as fit into this time", 0, 1e7),
      number_option("core_minutes", o.core_minutes,
                    "Choose the network for this much work (default: the minutes times the cores)"),
      number_option("batch_size", o.batch_size,
                    "Samples in a step (default: by their size, up to 64)", 1),
      number_option("lr", o.lr, "The highest learning rate (default: by model and optimiser)"),
      optimizer_option(o.optimizer),
      number_option("seed", o.seed, "Seeds the weights, the order and the noise (default: 0)"),
      number_option("accumulate", o.accumulate,
                    "Take each batch in N parts, in less memory (default: 1)", 1),
      device_option(o.device),
      choice_option("precision", o.precision,
                    {{"fp32", float32}, {"bf16", bfloat16}, {"fp16", float16}},
                    "fp16 needs a GPU, and bf16 that or AVX512-BF16 (default: fp32)"),
      number_option(
          "threads", o.threads,
          text("CPU threads of each process (default: an even share of the cores, here {})",
               available_cores()),
          0, 1024),
      every("log_every", o.log_every, "Steps for each line of metrics.jsonl"),
      every("save_every", o.save_every, "Steps between checkpoints"),
      every("sample_every", o.sample_every, "Steps between samples; 0 makes none"),
      number_option("validate_every", o.validate_every,
                    "Steps between validations (default: 5 to 20 in a run)")};
}

}  // namespace tapegrad::train
