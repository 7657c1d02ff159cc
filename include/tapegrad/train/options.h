#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "tapegrad/core/device.h"
#include "tapegrad/core/dtype.h"
#include "tapegrad/data/image_dataset.h"
#include "tapegrad/io/option.h"
#include "tapegrad/nn/diffusion/schedule.h"

namespace tapegrad::train {

/// What `tapegrad train` takes. Only `data` and `out` are required. What is empty, unset or a
/// size of 0 comes from the run that is resumed, or else is chosen to suit the task and the data.
struct TrainOptions {
  /// "image", "audio", "vocoder", "codec", "effect", or one that the program has registered.
  std::string task = "image";
  std::string data = {};
  /// What the model is given, where `data` is what it should make. Files pair by name.
  std::string input = {};
  /// The run's folder.
  std::string out = {};
  /// A JSON file with the network's config.
  std::string model = {};
  /// A run, export or diffusers folder whose weights to start from.
  std::string init = {};
  /// Leaves those weights as they are, and trains adapters of this rank.
  std::optional<int64_t> lora = {};
  /// Data that is never trained on, whose loss is logged.
  std::string validate = {};
  /// Its inputs, unless `input` has a held-out part.
  std::string validate_input = {};
  /// Continues the run if it has a checkpoint. Without this or `overwrite`, one is an error.
  bool resume = false;

  std::optional<int64_t> steps = {};
  /// A budget in place of `steps`. The first steps are timed, and the run keeps the number that
  /// fits.
  std::optional<double> minutes = {};
  /// The work that the network and the batch are chosen for: by default `minutes` times the cores.
  std::optional<double> core_minutes = {};
  std::optional<int64_t> batch_size = {};
  std::optional<double> lr = {};
  /// "adamw", or "muon" for the hidden weights and AdamW for the rest.
  std::string optimizer = {};
  std::optional<uint64_t> seed = {};
  /// Takes each batch in this many parts: the same step in less memory.
  std::optional<int64_t> accumulate = {};
  std::optional<Objective> objective = {};

  /// Learns classes: from sub-folders, a table, or the first group of `label_pattern` in each name.
  bool conditional = false;
  std::string label_pattern = {};
  /// Learns tags, from the pictures' captions.
  bool captions = false;
  /// Of the pictures, or of a clip's spectrogram.
  int64_t width = 0;
  int64_t height = 0;
  int64_t channels = 0;
  /// Mirrors pictures at random.
  bool flip = false;
  /// Cuts sprite sheets into cells of this size.
  int64_t cell_width = 0;
  int64_t cell_height = 0;
  /// From 2 on, learns to enlarge pictures this many times.
  int64_t upscale = 0;
  ArrayOptions array = {};
  int sample_rate = 0;
  /// The length of a sample, or of the segments that clips are cut into.
  double seconds = 0;
  /// For an effect: by how many samples `data` lags `input`. Unset, it is found.
  std::optional<int64_t> delay = {};

  /// Unset, a GPU is taken if one works.
  std::optional<Device> device = {};
  /// The type of the activations. Weights and their average stay float32.
  Dtype precision = float32;
  int threads = 0;

  // The last step is always logged, validated and saved, and sampled unless sample_every is 0.

  int64_t log_every = 10;
  int64_t save_every = 500;
  int64_t sample_every = 500;
  /// 0 validates about five times in a run, and up to twenty on what the task holds out itself.
  int64_t validate_every = 0;

  /// Starts afresh in a folder that holds a run, unless `resume` continues it.
  bool overwrite = false;

  /// The file that read_options() took these from, which the run never writes to.
  std::string read_from = {};

  /// A task's options that have no field here, as in `{{"bit_rate", 4000}}`. Its model keeps them.
  std::map<std::string, Json> extra = {};

  template <class T>
  T extra_or(const std::string& name, const T& fallback) const {
    const auto found = extra.find(name);
    return found == extra.end() || found->second.is_null() ? fallback : found->second.as<T>();
  }
};

/// Options from a TOML file, which may be "", and from text by name, which wins. "task" is one of
/// the names. A path in the file leads from the file's folder. A wrong one is an OptionError.
TrainOptions read_options(const std::string& file,
                          const std::map<std::string, std::string>& given = {});

/// The options that every task takes. A TaskType lists the others.
std::vector<Option> run_options(TrainOptions& options);

/// `input` and `validate_input`, for a task that learns from pairs.
std::vector<Option> input_options(TrainOptions& options);

/// Those of an array file, the delay and the device, which other commands take too.
std::vector<Option> array_options(ArrayOptions& options);
Option delay_option(std::optional<int64_t>& delay);
Option device_option(std::optional<Device>& device);

}  // namespace tapegrad::train
