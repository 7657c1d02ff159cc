#include <fmt/ranges.h>

#include <filesystem>

#include "inspect.h"
#include "tapegrad/io/file_info.h"
#include "tapegrad/nn/model.h"
#include "tapegrad/train/fit.h"

namespace tapegrad::cli {
namespace {

/// An empty object if the model has no such setting.
Json setting_of(const SavedModel& model, const std::string& name) {
  if (!model.settings.contains(name)) return Json::object();
  const Json setting = Json::parse(model.setting(name), model.source);
  return setting.is_object() ? setting : Json::object();
}

std::vector<std::string> names_in(const Json& setting, const char* key) {
  return setting.get<std::vector<std::string>>(key, {});
}

std::string some_of(const std::vector<std::string>& names, const char* kind) {
  const std::span first(names.begin(), std::min<size_t>(names.size(), 8));
  return fmt::format("{} {} ({}{})", names.size(), kind, fmt::join(first, ", "),
                     first.size() < names.size() ? ", ..." : "");
}

/// What a model is for, and the rest of a command that uses it.
struct Purpose {
  std::string what;
  std::string command = {};
  std::string flags = {};
};

Purpose purpose_of_samples(const SavedModel& model) {
  const Json pipeline = setting_of(model, "pipeline");
  const Json audio = setting_of(model, "audio");
  const Json input = setting_of(model, "input");
  const std::string size =
      pipeline.has("width")
          ? fmt::format("{}x{} ", pipeline.get<int64_t>("width"), pipeline.get<int64_t>("height"))
          : "";
  const bool has_palette = !setting_of(model, "pixels").get<std::string>("palette", "").empty();
  Purpose purpose = {fmt::format("draws {}{}", size, has_palette ? "pixel art" : "pictures"),
                     "sample", "--out samples.png"};
  if (model.task() == "audio") {
    purpose = {fmt::format("makes {} at {} Hz",
                           audio.get("_class_name", Json()) == "Hits" ? "one-shots" : "clips",
                           audio.get("sample_rate", 0)),
               "sample", "--out clips"};
  } else if (const int upscale = input.get("upscale", 0); upscale > 0) {
    purpose = {upscale > 1 ? fmt::format("enlarges pictures {} times", upscale)
                           : "makes one picture from another",
               "apply", "--in picture.png --out result.png"};
  }
  if (const auto classes = names_in(pipeline, "classes"); !classes.empty()) {
    purpose.what += ", of " + some_of(classes, "classes");
    purpose.flags += " --class " + shell_quoted(classes.front());
  }
  if (const auto tags = names_in(setting_of(model, "tags"), "tags"); !tags.empty()) {
    purpose.what += ", to " + some_of(tags, "tags");
    purpose.flags += " --prompt " + shell_quoted(tags.front());
  }
  return purpose;
}

Purpose purpose_of(const SavedModel& model) {
  const std::string& task = model.task();
  if (task == "image" || task == "audio") return purpose_of_samples(model);
  const auto rate = [&] { return setting_of(model, "model").get("sample_rate", 48000); };
  if (task == "vocoder") {
    return {fmt::format("turns spectrograms into sound at {} Hz", rate()), "reconstruct",
            "--in clip.wav --out result.wav"};
  }
  if (task == "codec") {
    return {fmt::format("compresses sound at {} Hz", rate()), "encode",
            "--in clip.wav --out clip.tokens"};
  }
  if (task == "effect") {
    return {fmt::format("plays sound through a captured device at {} Hz", rate()), "apply",
            "--in dry.wav --out wet.wav"};
  }
  return {"comes from a program's own task"};
}

/// A component that only the program which trained it can build.
std::optional<std::string> foreign_class(const SavedModel& model) {
  for (const auto& [name, value] : model.settings) {
    if (name == "task" || name == "scheduler") continue;
    auto class_name = setting_of(model, name).get<std::string>("_class_name", "");
    if (!class_name.empty() && !nn::is_registered(class_name)) return class_name;
  }
  return std::nullopt;
}

std::string time_spent(const train::RunInfo& run) {
  const train::Status& status = run.status;
  return fmt::format(
      "{} step{} in {}{}{}", status.step, status.step == 1 ? "" : "s",
      train::duration_text(status.seconds),
      run.lora ? fmt::format(", of adapters of rank {}", *run.lora) : "",
      status.finished() ? "" : fmt::format("; --resume goes on to {}", status.steps));
}

std::string result_of(const train::RunInfo& run, const std::string& path) {
  const train::Status& status = run.status;
  std::vector<std::string> parts;
  if (!run.remark.empty()) parts.push_back("held out, " + run.remark);
  if (status.loss) parts.push_back(fmt::format("loss {:.3g}", *status.loss));
  parts.push_back(status.validation_loss
                      ? fmt::format("on held-out data {:.3g}", *status.validation_loss)
                      : "not measured on held-out data");
  if (run.best_step > 0 && run.best_step < status.step)
    parts.push_back(fmt::format("best at step {}", run.best_step));
  std::error_code error;
  if (std::filesystem::exists(path + "/copies.json", error)) {
    const Json copies = Json::read(path + "/copies.json");
    parts.push_back(fmt::format("{} of {} samples were near copies", copies.get<int64_t>("copies"),
                                copies.get<int64_t>("samples")));
  }
  return fmt::to_string(fmt::join(parts, "; "));
}

void print_summary(const SavedModel& model, const std::optional<train::RunInfo>& run,
                   const std::string& path) {
  int64_t numbers = 0;
  int64_t tensors = 0;
  for (const auto& [name, weight] : model.weights) {
    if (name.starts_with("autoguide/")) continue;
    numbers += weight.numel();
    ++tensors;
  }
  const Purpose purpose = purpose_of(model);
  print("{}: {} model that {}", path, model.task(), purpose.what);
  print("  Network   {}, {} parameters in {} tensors{}",
        setting_of(model, "model").get<std::string>("_class_name", "of its program"), numbers,
        tensors, tensors < std::ssize(model.weights) ? ", and a guide" : "");
  if (run) {
    print("  Data      {}{}", run->about_data.empty() ? run->data : run->about_data,
          run->data_path.empty() ? "" : ", from " + run->data_path);
    print("  Training  {}", time_spent(*run));
    print("  Result    {}", result_of(*run, path));
  } else {
    print("  Training  only a run records its data, time and result");
  }
  if (const auto missing = foreign_class(model)) {
    print("  Use       in a program that registers the class {}", *missing);
  } else if (!purpose.command.empty()) {
    print("  Use       tapegrad {} {} {}", purpose.command, shell_path(path), purpose.flags);
  }
}

void print_settings(const SavedModel& model) {
  for (const auto& [name, value] : model.settings) {
    if (name == "task") continue;
    Json setting = Json::parse(value, model.source);
    if (name == "pixels" && setting.is_object() &&
        !setting.get<std::string>("palette", "").empty()) {
      setting.set("palette",
                  fmt::format("{} colours", setting.get<std::string>("palette").size() / 8));
    }
    if (name == "tags" && setting.is_object() && setting.has("tags")) {
      print_tags(names_in(setting, "tags"));
    } else if (setting != Json::object()) {
      print("{}: {}", name, setting.dump());
    }
  }
}

}  // namespace

void print_model(const std::string& path) {
  const SavedModel model = SavedModel::load(path);
  const std::optional<train::RunInfo> run = train::run_info(path);
  print_summary(model, run, path);
  print("");
  print_settings(model);
  if (!run) return;
  const train::Status& status = run->status;
  print("step {} of {} after {:.0f} s, batch size {}, learning rate {:g}, seed {}", status.step,
        status.steps, status.seconds, run->batch_size, run->lr, run->seed);
  if (run->optimizer != "adamw") print("optimizer: {}", run->optimizer);
  if (status.loss) print("loss: {:.6g}", *status.loss);
  if (status.validation_loss) print("validation loss: {:.6g}", *status.validation_loss);
  print("data: {}", run->data);
}

}  // namespace tapegrad::cli
