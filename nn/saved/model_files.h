#pragma once

#include <string>

#include "io/arrays/hdf5.h"
#include "tapegrad/nn/module.h"
#include "tapegrad/nn/saved_model.h"

// What the readers and writers of checkpoints and exports share. docs/checkpoints.md has the
// formats.

namespace tapegrad {

inline constexpr const char* checkpoint_name = "checkpoint.h5";
inline constexpr const char* best_name = "best.safetensors";
inline constexpr const char* config_name = "config.toml";
inline constexpr const char* copies_grid_name = "copies.png";
inline constexpr const char* copies_report_name = "copies.json";
/// Where a run last found its data. It is kept out of the checkpoint, which people pass on.
inline constexpr const char* data_path_name = "data_path.txt";

/// Fails unless this release reads that version.
void check_format_version(const std::string& path, int64_t version);

/// The same, and returns the settings as the newest version has them.
ModelSettings migrated(const std::string& path, int64_t version, ModelSettings settings);

/// Fails unless the file is a checkpoint of a version that this release reads.
io::Hdf5Reader open_checkpoint(const std::string& path);
/// Fails if an export to this path would replace a checkpoint.
void spare_checkpoint(const std::string& path);
/// A data set of one string. Unlike a long attribute, it has a checksum.
std::string read_text(const io::Hdf5Reader& file, const std::string& name);
ModelSettings read_settings(const std::string& path, const io::Hdf5Reader& checkpoint);

/// The set "model", "ema" or "buffers" of all components, by the names that an nn::Model gives.
StateDict read_set(const io::Hdf5Reader& checkpoint, const std::string& set);
void write_set(io::Hdf5Writer& checkpoint, const std::string& set, const StateDict& tensors);

/// Of the arrays' names, shapes and values, and of the metadata, as 8 hexadecimal digits.
std::string checksum_of(const io::Arrays& arrays, const io::Metadata& metadata = {});

/// A safetensors file with a checksum among its metadata.
void write_weights(const std::string& path, const StateDict& weights, io::Metadata metadata);
/// Any safetensors file, with its metadata as the settings. If it has a checksum, that must hold.
SavedModel read_weights(const std::string& path);

/// The settings and the weights, as the files have them.
SavedModel read_diffusers_folder(const std::string& folder);
SavedModel read_nam(const std::string& path);

/// A copy of the main component's weights, as "autoguide/...".
StateDict guide_of(const StateDict& weights);
/// Without the early weights that a run has kept, which are no part of the model that it trained.
SavedModel without_guide(SavedModel model);

StateDict to_tensors(const io::Arrays& arrays);
/// Row-major and on the CPU, as files take them.
io::Arrays to_arrays(const StateDict& tensors);

}  // namespace tapegrad
