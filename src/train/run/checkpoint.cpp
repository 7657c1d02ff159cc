#include "train/run/checkpoint.h"

#include <filesystem>

#include "core/check.h"
#include "io/file.h"
#include "io/folder.h"
#include "nn/saved/model_files.h"
#include "tapegrad/train/fit.h"

namespace tapegrad::train {
namespace {

/// Calls `visit(key, field)` for each plain field of the data set "training".
template <class C, class Visit>
void for_each_field(C& checkpoint, const Visit& visit) {
  auto& plan = checkpoint.plan;
  auto& position = checkpoint.position;
  visit("steps", plan.steps);
  visit("batch_size", plan.batch_size);
  visit("lr", plan.lr);
  visit("seed", plan.seed);
  visit("accumulate", plan.accumulate);
  visit("conditional", plan.conditional);
  visit("flip", plan.flip);
  visit("label_pattern", plan.label_pattern);
  visit("data", plan.data);
  visit("seconds", position.seconds);
  visit("skipped_in_a_row", position.skipped_in_a_row);
  visit("summed_steps", position.summed_steps);
  visit("loss", position.loss);
  visit("validation_loss", position.validation_loss);
}

/// Those that a run of the first release lacks.
template <class C, class Visit>
void for_each_later_field(C& checkpoint, const Visit& visit) {
  visit("optimizer", checkpoint.plan.optimizer);
  visit("minutes", checkpoint.plan.minutes);
  visit("lora", checkpoint.plan.lora);
  visit("about_data", checkpoint.plan.about_data);
  visit("remark", checkpoint.position.remark);
  visit("best_data", checkpoint.position.best_data);
  visit("best_loss", checkpoint.position.best_loss);
  visit("best_step", checkpoint.position.best_step);
}

}  // namespace

Checkpoint Checkpoint::load(const std::string& path) {
  const io::Hdf5Reader file = open_checkpoint(path);
  Checkpoint checkpoint = {.settings = read_settings(path, file),
                           .position = {.step = file.integer_attribute("/", "step")},
                           .model = read_set(file, "model"),
                           .ema = read_set(file, "ema"),
                           .optimizer = to_tensors(file.read_all("optimizer")),
                           .buffers = read_set(file, "buffers")};
  require(checkpoint.position.step >= 0, "{}: it is damaged: its step is {}", io::escaped(path),
          checkpoint.position.step);
  const Json training = Json::parse(read_text(file, "training"), path);
  for_each_field(checkpoint,
                 [&]<class T>(const char* key, T& field) { field = training.get<T>(key); });
  for_each_later_field(checkpoint,
                       [&](const char* key, auto& field) { training.read(key, field); });
  for (const auto& [name, sum] : training["sums"].members()) {
    checkpoint.position.sums[name] = sum.as<double>();
  }
  return checkpoint;
}

void Checkpoint::save(const std::string& path) const {
  Json training = Json::object();
  const auto write = [&](const char* key, const auto& field) { training.set(key, field); };
  for_each_field(*this, write);
  for_each_later_field(*this, write);
  Json sums = Json::object();
  for (const auto& [name, sum] : position.sums) sums.set(name, sum);
  training.set("sums", sums);

  io::Hdf5Writer file(path);
  file.set_integer_attribute("/", "format_version", format_version);
  file.set_integer_attribute("/", "step", position.step);
  for (const auto& [name, value] : settings) file.write_strings("settings/" + name, {value});
  file.write_strings("training", {training.dump()});
  write_set(file, "model", model);
  write_set(file, "ema", ema);
  for (const auto& entry : optimizer) file.write_all("optimizer", to_arrays({entry}));
  write_set(file, "buffers", buffers);
  file.commit();
}

std::optional<RunInfo> run_info(const std::string& model) {
  const std::string file = io::is_folder(model) ? model + "/" + checkpoint_name : model;
  if (!io::exists(file) || !io::is_hdf5(file)) return std::nullopt;
  const Checkpoint run = Checkpoint::load(file);
  const Position& at = run.position;
  const Status status = {at.step, run.plan.steps, at.loss, at.validation_loss, at.seconds};
  const Plan& plan = run.plan;
  const std::string noted = std::filesystem::path(file).replace_filename(data_path_name);
  return RunInfo{.status = status,
                 .batch_size = plan.batch_size,
                 .lr = plan.lr,
                 .seed = plan.seed,
                 .data = plan.data,
                 .about_data = plan.about_data,
                 .data_path = io::exists(noted) ? io::read_file(noted) : "",
                 .optimizer = plan.optimizer,
                 .lora = plan.lora,
                 .remark = at.remark,
                 .best_step = at.best_step};
}

}  // namespace tapegrad::train
