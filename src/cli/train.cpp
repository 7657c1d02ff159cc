#include <atomic>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <memory>

#include "options.h"
#include "progress.h"
#include "tapegrad/core/threads.h"
#include "tapegrad/io/file_info.h"
#include "tapegrad/train/fit.h"
#include "tapegrad/train/processes.h"

namespace tapegrad::cli {
namespace {

using train::TrainOptions;

/// When a stop was first asked for, or 0.
std::atomic<std::time_t> stop_time = 0;

/// A second Ctrl-C ends the process at once, unless it is the echo that `timeout` or a shell sends.
void ask_to_stop(int signal) {
  const std::time_t now = std::time(nullptr);
  std::time_t first = 0;
  if (!stop_time.compare_exchange_strong(first, now) && signal == SIGINT && now - first > 1) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
}

std::string losses(const train::Status& status) {
  std::string note = status.loss ? fmt::format("loss {:.4f}", *status.loss) : "";
  if (status.validation_loss) note += fmt::format("  validation {:.4f}", *status.validation_loss);
  return note;
}

int train_as_one_of(const train::Processes& processes, const TrainOptions& options) {
  for (const int signal : {SIGINT, SIGTERM, SIGXCPU}) std::signal(signal, ask_to_stop);
  // A closed terminal stops and saves too, unless nohup has said to go on.
  if (std::signal(SIGHUP, ask_to_stop) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);
  // Training outlives whatever reads its progress, such as a `tee` that the same Ctrl-C ends.
  std::signal(SIGPIPE, SIG_IGN);
  train::Status status;
  {
    ProgressBar bar("step");
    status = train::fit(options, {.on_message =
                                      [&](const std::string& line) {
                                        say(line);
                                        bar.restart_clock();
                                      },
                                  .on_step =
                                      [&](const train::Status& now) {
                                        if (processes.is_first())
                                          bar.show(now.step, now.steps, losses(now));
                                        return stop_time == 0;
                                      }});
  }
  if (!processes.is_first()) return status.finished() ? 0 : 1;
  if (!status.finished()) {
    say(fmt::format(
        "Stopped and saved at step {} of {}. To go on, run the same command with --resume.",
        status.step, status.steps));
    return 1;
  }
  fmt::print("{}\n", io::escaped(options.out));
  return 0;
}

int run(const TrainOptions& options) {
  const train::Processes processes;
  try {
    return train_as_one_of(processes, options);
  } catch (const train::JointError&) {
    if (processes.is_first()) throw;
    return 1;  // One message is enough.
  }
}

int64_t parse_side(const char* side, const std::string& given) try {
  return parse_number<int64_t>(side, given, 1, io::max_resized_side);
} catch (const OptionError&) {
  throw OptionError(
      fmt::format("the {} of --size WxH must be a whole number from 1 to {}, but is \"{}\"", side,
                  io::max_resized_side, given));
}

Option size_option(TrainOptions& o) {
  const auto set = [&o](const std::string& given) {
    const size_t cross = given.find_first_of("xX");
    o.width = parse_side("width", given.substr(0, cross));
    o.height = parse_side("height", given.substr(cross + 1));
  };
  return {"size", "WxH", "Scale and crop the images to this, or to NxN (default: as suits them)",
          set,
          [&o] { return o.width > 0 ? Json(fmt::format("{}x{}", o.width, o.height)) : Json(); }};
}

std::vector<Option> run_options(TrainOptions& o) {
  return {
      required(choice_option(
          "TASK", o.task,
          {{"image", "image"}, {"audio", "audio"}, {"vocoder", "vocoder"}, {"codec", "codec"}},
          "What to learn")),
      required(text_option("data", "PATH", o.data,
                           "A folder of images, clips or IDX files, or a file of arrays")),
      required(
          text_option("out", "RUN", o.out, "The folder for the checkpoint, metrics and samples")),
      switch_option("resume", o.resume, "Continue RUN if it has a checkpoint, else start it"),
      overwrite_option(o.overwrite),
      text_option("model", "FILE", o.model,
                  "The network's JSON config (default: one that suits the data)"),
      text_option("init", "MODEL", o.init,
                  "Start from the weights of a run, export or diffusers folder"),
      text_option("validate", "PATH", o.validate,
                  "Data that is never trained on, for validation_loss"),
      number_option("steps", o.steps, "Steps in all (default: by task, 2000 for images)", 1),
      number_option("batch_size", o.batch_size,
                    "Samples in a step (default: by their size, up to 64)", 1),
      number_option("lr", o.lr, "The highest learning rate (default: by model, up to 0.002)"),
      number_option("seed", o.seed, "Seeds the weights, the order and the noise (default: 0)"),
      number_option("accumulate", o.accumulate,
                    "Take each batch in N parts, in less memory (default: 1)", 1),
      choice_option("objective", o.objective,
                    {{"velocity", Objective::velocity},
                     {"noise", Objective::noise},
                     {"sample", Objective::sample},
                     {"flow", Objective::flow}},
                    "What a diffusion model predicts (default: velocity)"),
      device_option(o.device),
      choice_option("precision", o.precision,
                    {{"fp32", float32}, {"bf16", bfloat16}, {"fp16", float16}},
                    "The activations' type; 16 bits need a GPU (default: fp32)"),
      number_option(
          "threads", o.threads,
          fmt::format("CPU threads of each process (default: an even share of the cores, here {})",
                      available_cores()),
          0, 1024),
      number_option("log_every", o.log_every,
                    fmt::format("Steps for each line of metrics.jsonl (default: {})", o.log_every)),
      number_option("save_every", o.save_every,
                    fmt::format("Steps between checkpoints (default: {})", o.save_every)),
      number_option(
          "sample_every", o.sample_every,
          fmt::format("Steps between samples; 0 makes none (default: {})", o.sample_every)),
      number_option("validate_every", o.validate_every,
                    "Steps between validations (default: a fifth of the run)"),
  };
}

void add_data_options(std::vector<Option>& options, TrainOptions& o) {
  options.insert(
      options.end(),
      {
          switch_option(
              "conditional", o.conditional,
              "Learn classes, from the data file, a metadata table or the sub-folders' names"),
          text_option("label_pattern", "REGEX", o.label_pattern,
                      "Take each class from the first group in the file's name"),
          size_option(o),
          number_option("channels", o.channels,
                        "Channels of the images or clips (default: the data's)", 1, 4),
          switch_option("flip", o.flip, "Mirror images at random"),
          number_option("sample_rate", o.sample_rate,
                        "Convert clips to this rate (default: the data's)", 1),
          number_option("seconds", o.seconds, "The length of a clip (default: as suits the data)",
                        0.001),
      });
  add_array_options(options, o.array);
}

}  // namespace

Command train_command() {
  const auto request = std::make_shared<TrainOptions>();
  std::vector<Option> options = run_options(*request);
  add_data_options(options, *request);
  return {.name = "train",
          .summary = "Train a model on a folder or a file of data",
          .example = "tapegrad train image --data sprites --out runs/sprites --conditional",
          .options = options,
          .run = [request] {
            require_usage(request->label_pattern.empty() || request->conditional,
                          "--label-pattern needs --conditional");
            return run(*request);
          }};
}

}  // namespace tapegrad::cli
