#include "tapegrad/nn/saved_model.h"

#include "core/check.h"
#include "io/arrays/array_file.h"
#include "io/file.h"
#include "io/folder.h"
#include "nn/finite.h"
#include "nn/saved/model_files.h"
#include "tapegrad/io/json.h"

namespace tapegrad {
namespace {

SavedModel read_checkpoint(const std::string& path) {
  const io::Hdf5Reader file = open_checkpoint(path);
  // Reading checks the checksums, and a file that is damaged anywhere is not to be trusted.
  for (const std::string& group : file.members()) {
    if (group == "ema" || group == "settings" || group == "training") continue;
    for (const auto& [name, stored] : file.open_all(group)) stored->read();
  }
  read_text(file, "training");
  return {.settings = read_settings(path, file), .weights = read_set(file, "ema")};
}

SavedModel read_export(const std::string& path) {
  SavedModel model = read_weights(path);
  ModelSettings& settings = model.settings;
  require(settings.contains("format_version"),
          "{}: these are weights without settings; give the folder of the diffusers pipeline, or a "
          "file from `tapegrad export`",
          io::escaped(path));
  const Json version = Json::parse(settings.extract("format_version").mapped(), path);
  settings = migrated(path, version.as<int64_t>(), settings);
  return model;
}

bool looks_like_safetensors(const std::string& path) {
  const io::InputFile file(path);
  return io::extension(path) == ".safetensors" || (file.size() > 8 && file.read(8, 1) == "{");
}

SavedModel read_model(const std::string& path) {
  if (io::is_folder(path)) {
    const std::string checkpoint = path + "/" + checkpoint_name;
    if (io::exists(checkpoint)) return read_checkpoint(checkpoint);
    require(!io::exists(path + "/metrics.jsonl"), "{}: this run has not saved a checkpoint yet",
            io::escaped(path));
    require(is_model(path),
            "{}: this is not a model: a run has {}, and a diffusers pipeline model_index.json",
            io::escaped(path), checkpoint_name);
    return read_diffusers_folder(path);
  }
  if (io::extension(path) == ".h5" || io::is_hdf5(path)) return read_checkpoint(path);
  if (io::extension(path) == ".nam") return read_nam(path);
  require(
      looks_like_safetensors(path),
      "{}: this is not a model: expected a run, a checkpoint, a safetensors export, a .nam file "
      "or a diffusers pipeline folder",
      io::escaped(path));
  return read_export(path);
}

}  // namespace

bool is_model(const std::string& path) {
  if (io::is_folder(path)) {
    return io::exists(path + "/" + checkpoint_name) || io::exists(path + "/model_index.json") ||
           io::exists(path + "/diffusion_pytorch_model.safetensors") ||
           io::exists(path + "/scheduler/scheduler_config.json");
  }
  if (io::extension(path) == ".nam") return true;
  if (!io::is_hdf5(path))
    return io::is_array_file(path) && io::open_array_file(path).metadata.contains("task");
  const io::Hdf5Reader file(path);
  return file.has_attribute("/", "format_version") && file.has_attribute("/", "step");
}

SavedModel SavedModel::load(const std::string& path) {
  SavedModel model = read_model(path);
  model.source = io::escaped(path);
  const std::string& task = model.task();
  require(io::escaped(task) == task, "{}: \"{}\" is not a task", model.source, io::escaped(task));
  for (auto& [name, weight] : model.weights) {
    if (is_floating(weight.dtype())) weight = weight.to(float32);
    require(all_finite(weight), "{}: its weight {} is not finite", model.source, io::escaped(name));
  }
  return model;
}

const std::string& SavedModel::setting(const std::string& name) const {
  const auto found = settings.find(name);
  require(found != settings.end(), "{}: it has no \"{}\" setting", source, name);
  return found->second;
}

const SavedModel& SavedModel::require_task(const std::string& expected) const {
  require(task() == expected, "{} is a model of the task {}, and not of {}", source,
          io::escaped(task()), io::escaped(expected));
  return *this;
}

void SavedModel::save_safetensors(const std::string& path) const {
  spare_checkpoint(path);
  io::Metadata metadata = settings;
  metadata["format_version"] = std::to_string(format_version);
  io::make_parent_folders(path);
  write_weights(path, weights, metadata);
}

}  // namespace tapegrad
