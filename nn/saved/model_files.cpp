#include "nn/saved/model_files.h"

#include "core/check.h"
#include "io/arrays/safetensors.h"
#include "io/checksum.h"
#include "io/file.h"
#include "io/folder.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/nn/model.h"

namespace tapegrad {

io::Hdf5Reader open_checkpoint(const std::string& path) {
  io::Hdf5Reader file(path);
  require(file.has_attribute("/", "format_version"),
          "{}: this is not a checkpoint: it has no format_version", io::escaped(path));
  check_format_version(path, file.integer_attribute("/", "format_version"));
  return file;
}

void spare_checkpoint(const std::string& path) {
  require(!io::exists(path) || io::is_folder(path) || !io::is_hdf5(path),
          "{}: an export does not replace a checkpoint", io::escaped(path));
}

std::string read_text(const io::Hdf5Reader& file, const std::string& name) {
  std::string all;
  for (const std::string& piece : file.read_strings(name)) all += piece;
  return all;
}

ModelSettings read_settings(const std::string& path, const io::Hdf5Reader& checkpoint) {
  ModelSettings settings;
  for (const std::string& name : checkpoint.members("settings")) {
    settings[name] = read_text(checkpoint, "settings/" + name);
  }
  return migrated(path, checkpoint.integer_attribute("/", "format_version"), settings);
}

StateDict read_set(const io::Hdf5Reader& checkpoint, const std::string& set) {
  StateDict tensors = to_tensors(checkpoint.read_all(set));
  if (!checkpoint.has("components")) return tensors;
  for (const std::string& component : checkpoint.members("components")) {
    const std::string group = text("components/{}/{}", component, set);
    if (!checkpoint.has(group)) continue;
    for (const auto& [name, array] : checkpoint.read_all(group)) {
      tensors.emplace(text("{}/{}", component, name), array);
    }
  }
  return tensors;
}

// One tensor at a time, since each may need a row-major copy.
void write_set(io::Hdf5Writer& checkpoint, const std::string& set, const StateDict& tensors) {
  checkpoint.write_all(set, {});
  for (const auto& [path, tensor] : tensors) {
    const auto [component, name] = nn::split_name(path);
    checkpoint.write_all(name == path ? set : text("components/{}/{}", component, set),
                         to_arrays({{name, tensor}}));
  }
}

std::string checksum_of(const io::Arrays& arrays, const io::Metadata& metadata) {
  io::Checksum checksum;
  for (const auto& [name, value] : metadata) checksum.add(text("{}={};", name, value));
  for (const auto& [name, array] : arrays) {
    checksum.add(text("{}={}{};", name, array.dtype(), array.shape()));
    checksum.add(io::bytes_of(name, array));
  }
  return text("{:08x}", checksum.value());
}

void write_weights(const std::string& path, const StateDict& weights, io::Metadata metadata) {
  const io::Arrays arrays = to_arrays(weights);
  metadata["format"] = "pt";
  const std::string checksum = checksum_of(arrays, metadata);
  metadata["checksum"] = checksum;
  io::write_safetensors(path, arrays, metadata);
}

SavedModel read_weights(const std::string& path) {
  const io::ArrayFile file = io::open_safetensors(path);
  const io::Arrays arrays = io::read_all(path, file.arrays);
  io::Metadata metadata = file.metadata;
  const auto checksum = metadata.extract("checksum");
  require(!checksum || checksum.mapped() == checksum_of(arrays, metadata),
          "{}: is damaged: its checksum does not match. If it was edited on purpose, drop "
          "\"checksum\" from its metadata",
          io::escaped(path));
  metadata.erase("format");
  return {.settings = metadata, .weights = to_tensors(arrays)};
}

StateDict guide_of(const StateDict& weights) {
  StateDict guide;
  for (const auto& [name, weight] : weights) {
    if (name.find('/') == std::string::npos)
      guide["autoguide/" + name] = weight.detach().to(cpu).clone();
  }
  return guide;
}

SavedModel without_guide(SavedModel model) {
  if (model.settings.contains("autoguide")) return model;
  std::erase_if(model.weights,
                [](const auto& entry) { return entry.first.starts_with("autoguide/"); });
  return model;
}

StateDict to_tensors(const io::Arrays& arrays) { return {arrays.begin(), arrays.end()}; }

io::Arrays to_arrays(const StateDict& tensors) {
  io::Arrays arrays;
  for (const auto& [name, tensor] : tensors) {
    require(tensor.defined(), "save: the tensor {} is undefined", io::escaped(name));
    arrays[name] = kernels::to(kernels::contiguous(tensor.array()), cpu);
  }
  return arrays;
}

}  // namespace tapegrad
