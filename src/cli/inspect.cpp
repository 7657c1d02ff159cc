#include <algorithm>
#include <memory>

#include "data/find_files.h"
#include "data/image/image_source.h"
#include "data/splits.h"
#include "flags.h"
#include "io/arrays/array_file.h"
#include "io/arrays/hdf5.h"
#include "io/arrays/idx.h"
#include "io/arrays/npy.h"
#include "io/audio/audio.h"
#include "io/audio/samples.h"
#include "io/file.h"
#include "io/folder.h"
#include "io/image/image.h"
#include "io/image/pixels.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/data/audio_dataset.h"
#include "tapegrad/io/json.h"
#include "tapegrad/nn/saved_model.h"
#include "tapegrad/train/outputs.h"
#include "train/run/checkpoint.h"

namespace tapegrad::cli {
namespace {

struct InspectRequest {
  std::string path = {};
  std::string out = {};
  int64_t channels = 0;
  train::LabelOptions labels = {};
  train::ArrayOptions array = {};
  bool overwrite = false;
};

template <class... Args>
void print(std::string_view pattern, const Args&... args) {
  fmt::print("{}\n", io::escaped(text(pattern, args...)));
}

void write_out(const InspectRequest& options, const Array& decoded) {
  io::make_parent_folders(options.out);
  io::write_npy(options.out, decoded);
  print("wrote {} {} to {}", decoded.dtype(), decoded.shape(), options.out);
}

void inspect_image(const InspectRequest& options) {
  const io::ImageHeader header = io::read_image_header(options.path);
  // Without --out this still decodes, since only that shows damage.
  const Array decoded =
      options.out.empty()
          ? io::read_image(options.path)
          : load_image(options.path, {.channels = options.channels > 0 ? options.channels : 3})
                .array();
  print("{}: {} image, {}x{}, {}", options.path, header.format, header.width, header.height,
        io::channel_name(header.channels));
  if (!options.out.empty()) write_out(options, decoded);
}

void inspect_clip(const InspectRequest& options) {
  const std::string format = io::AudioReader(options.path).format();
  // Only --out needs the whole clip in memory.
  const Array samples =
      options.out.empty()
          ? Array()
          : load_audio(options.path, {.channels = options.channels}).samples.array();
  const ClipInfo clip = samples
                            ? ClipInfo{.sample_rate = io::AudioReader(options.path).sample_rate(),
                                       .channels = samples.size(0),
                                       .samples = samples.size(1),
                                       .peak = io::peak(samples)}
                            : ClipInfo::measure(options.path);
  print("{}: {}, {} Hz, {} channel{}, {} frames, {:.3f} s, peak {:.6f}", options.path, format,
        clip.sample_rate, clip.channels, clip.channels == 1 ? "" : "s", clip.samples,
        static_cast<double>(clip.samples) / clip.sample_rate, clip.peak);
  if (samples) write_out(options, samples);
}

void print_counts(const std::vector<std::string>& classes, int64_t items,
                  const std::function<int64_t(int64_t)>& label) {
  std::vector<int64_t> counts(classes.size());
  for (int64_t i = 0; !classes.empty() && i < items; ++i) ++counts[label(i)];
  for (size_t i = 0; i < classes.size(); ++i) print("  {}: {}", classes[i], counts[i]);
}

void print_clips(const train::AudioFolder& folder) {
  const train::DataFiles& files = folder.files();
  double seconds = 0;
  for (const ClipInfo& clip : folder.clips())
    seconds += static_cast<double>(clip.samples) / clip.sample_rate;
  print(
      "{} clips, {:.1f} s in all, most at {} Hz and at most {:.2f} s long, with up to {} channels",
      files.size(), seconds, folder.sample_rate(), folder.typical_seconds(), folder.channels());
  for (const std::string& line : files.describe()) print("{}", line);
  print_counts(files.classes(), files.size(), [&](int64_t i) { return files[i].label; });
  if (files.skipped() > 0) print("{} files skipped", files.skipped());
}

train::LabelOptions labels_of(const InspectRequest& options) {
  train::LabelOptions labels = options.labels;
  labels.enabled = labels.enabled || !labels.pattern.empty() || !options.array.labels.empty();
  labels.column = options.array.labels;
  return labels;
}

void inspect_images(const InspectRequest& options) {
  // A t10k-* file that is named outright is to be described, not trained on.
  const bool is_idx = !io::is_folder(options.path) && !io::is_array_file(options.path);
  const train::ImageDataset images(options.path, {.channels = options.channels,
                                                  .labels = labels_of(options),
                                                  .held_out = is_idx,
                                                  .array = options.array});
  for (const std::string& line : images.describe()) print("{}", line);
  print_counts(images.classes(), images.size(), [&](int64_t i) { return images.label(i); });
  if (images.skipped() > 0) print("{} files skipped", images.skipped());
  print("fingerprint: {}", images.fingerprint());
  if (train::has_held_out_images(options.path))
    print("it has a held-out part, which --validate and evaluate take");
}

void inspect_folder(const InspectRequest& options) {
  const std::vector<train::DataFile> files =
      train::find_files(options.path, [](std::string_view name) {
        return has_media_extension(name, train::Media::audio) ||
               has_media_extension(name, train::Media::images);
      });
  // Albums have covers, and samples have pictures of their spectrograms.
  const auto clips = std::ranges::count_if(files, [](const train::DataFile& file) {
    return has_media_extension(file.name, train::Media::audio);
  });
  if (clips > 0 && 2 * clips >= std::ssize(files)) {
    print_clips(train::AudioFolder(options.path, labels_of(options)));
  } else {
    inspect_images(options);
  }
  if (labels_of(options).enabled || files.empty()) return;
  const train::SplitFolders splits(files, train::Split::training);
  std::vector<std::string> paths;
  for (const train::DataFile& file : files) {
    if (splits.takes(file.name)) paths.push_back(splits.without_split(file.name));
  }
  std::vector<std::string> folders = train::class_names(paths, "");
  std::erase(folders, "");
  if (folders.empty()) return;
  print("with --conditional, its sub-folders give {}",
        train::describe_classes(train::number_classes(folders).classes));
}

void inspect_model(const InspectRequest& options) {
  const SavedModel model = SavedModel::load(options.path);
  int64_t numbers = 0;
  for (const auto& [name, weight] : model.weights) numbers += weight.numel();
  print("{}: {} model, {} parameters in {} tensors", options.path, model.task(), numbers,
        model.weights.size());
  for (const auto& [name, value] : model.settings) {
    if (name != "task") print("{}: {}", name, io::Json::parse(value, model.source).dump());
  }
  const std::string file =
      io::is_folder(options.path) ? options.path + "/checkpoint.h5" : options.path;
  if (!io::exists(file) || !io::is_hdf5(file)) return;
  const train::Checkpoint run = train::Checkpoint::load(file);
  print("step {} of {} after {:.0f} s, batch size {}, learning rate {:g}, seed {}",
        run.position.step, run.plan.steps, run.position.seconds, run.plan.batch_size, run.plan.lr,
        run.plan.seed);
  if (run.position.loss) print("loss: {:.6g}", *run.position.loss);
  if (run.position.validation_loss) print("validation loss: {:.6g}", *run.position.validation_loss);
  print("data: {}", run.plan.data);
}

void inspect_unsaved_run(const InspectRequest& options) {
  print("{}: a run that has not saved a checkpoint yet", options.path);
  std::string lines = io::read_file(options.path + "/metrics.jsonl");
  // What follows the last line break is still being written.
  const size_t end = lines.rfind('\n');
  if (end == std::string::npos) return;
  lines.resize(end);
  print("last logged: {}", lines.substr(lines.rfind('\n') + 1));
}

void inspect_json(const InspectRequest& options) {
  print("{}: JSON, {}", options.path, io::Json::read(options.path).dump());
}

/// Adds what training would make of a file of arrays. Not every such file is meant for that.
void inspect_as_images(const InspectRequest& options, const io::StoredArrays& arrays) {
  const train::ArrayOptions& array = options.array;
  const bool asked = labels_of(options).enabled || !array.key.empty() || array.range ||
                     array.layout != train::AxisOrder::automatic;
  if (asked) return inspect_images(options);
  // A file with more arrays of that rank holds weights.
  constexpr int most_image_arrays = 3;
  const auto stacks = std::ranges::count_if(arrays, [](const auto& entry) {
    return entry.second->shape().size() == 3 || entry.second->shape().size() == 4;
  });
  const bool weights = stacks > most_image_arrays || io::extension(options.path) == ".safetensors";
  if (stacks == 0 || weights) return;
  try {
    inspect_images(options);
  } catch (const Error& error) {
    warn(text("as images to train on, {}", error.what()));
  }
}

void inspect_arrays(const InspectRequest& options) {
  const io::ArrayFile file =
      io::is_array_file(options.path)
          ? io::open_array_file(options.path)
          : io::ArrayFile{.arrays = {{io::unnamed, io::open_idx(options.path)}}};
  print("{}: {} array{}", options.path, file.arrays.size(), file.arrays.size() == 1 ? "" : "s");
  for (const auto& [name, array] : file.arrays)
    print("  {}: {} {}", name, array->dtype(), array->shape());
  for (const auto& [name, value] : file.metadata) print("  {} = {}", name, value);
  if (!options.out.empty()) {
    const auto chosen = file.arrays.size() == 1 && options.array.key.empty()
                            ? file.arrays.begin()
                            : file.arrays.find(options.array.key);
    require(chosen != file.arrays.end(), "{}: choose one of its arrays for --out with --key",
            io::escaped(options.path));
    const Tensor array(chosen->second->read());
    write_out(options, (is_half(array.dtype()) ? array.to(float32) : array).array());
    return;
  }
  // Only reading shows damage, and up to this size that takes seconds.
  constexpr int64_t checked_bytes = int64_t{1} << 30;
  for (const auto& [name, array] : file.arrays) {
    if (array->bytes() <= checked_bytes) array->read();
  }
  inspect_as_images(options, file.arrays);
}

bool is_model(const std::string& path) {
  if (io::is_folder(path)) {
    return std::ranges::any_of(
        std::vector{"/checkpoint.h5", "/model_index.json", "/diffusion_pytorch_model.safetensors"},
        [&](const char* name) { return io::exists(path + name); });
  }
  if (!io::is_hdf5(path))
    return io::is_array_file(path) && io::open_array_file(path).metadata.contains("task");
  const io::Hdf5Reader file(path);
  return file.has_attribute("/", "format_version") && file.has_attribute("/", "step");
}

using Inspector = void (*)(const InspectRequest&);

Inspector inspector_for(const std::string& path) {
  if (is_model(path)) return inspect_model;
  if (io::exists(path + "/metrics.jsonl")) return inspect_unsaved_run;
  if (io::is_folder(path)) return inspect_folder;
  if (io::is_array_file(path)) return inspect_arrays;
  if (io::is_image(path) || train::has_media_extension(path, train::Media::images))
    return inspect_image;
  if (train::has_media_extension(path, train::Media::audio)) return inspect_clip;
  if (io::extension(path) == ".json") return inspect_json;
  const std::string_view name = train::base_name(path);
  if (train::is_idx_images(name) || name.find("-ubyte") != std::string_view::npos)
    return inspect_arrays;
  try {
    const io::AudioReader under_another_name(path);
    return inspect_clip;
  } catch (const Error&) {
    fail("{}: is not a model, an image, a clip, or a JSON, npy, HDF5, safetensors or IDX file",
         io::escaped(path));
  }
}

int run(const InspectRequest& options) {
  const Inspector inspect = inspector_for(options.path);
  if (!options.out.empty()) {
    require_usage(io::extension(options.out) == ".npy", "--out must end in .npy, but is \"{}\"",
                  options.out);
    require_usage(
        inspect == inspect_image || inspect == inspect_clip || inspect == inspect_arrays,
        "--out writes one image, clip or array, but {} is a model, a config or a data set",
        options.path);
    train::Outputs(options.overwrite)
        .reads(options.path)
        .reads(options.array.labels)
        .claim(options.out);
  }
  inspect(options);
  return 0;
}

}  // namespace

Command inspect_command() {
  const auto options = std::make_shared<InspectRequest>();
  std::vector<Flag> flags = {
      required(text_flag("PATH", "PATH", options->path,
                         "A model, a data set, or one image, clip or file of arrays")),
      text_flag(
          "--out", "FILE.npy", options->out,
          "Write it as decoded: an image as (3, H, W) in [0, 1], a clip as (channels, frames)"),
      overwrite_flag(options->overwrite),
      number_flag("--channels", options->channels,
                  "Convert to this many; 4 keeps an image's transparency (default: 3, over white)",
                  1, 4),
      switch_flag("--conditional", options->labels.enabled, "Count the items of each class"),
      text_flag("--label-pattern", "REGEX", options->labels.pattern,
                "Take the class from the first group in each file's name")};
  add_array_flags(flags, options->array);
  return {.name = "inspect",
          .summary = "Describe a model, a data set or a file",
          .example = "tapegrad inspect photo.jpg --out photo.npy",
          .flags = flags,
          .run = [options] { return run(*options); }};
}

}  // namespace tapegrad::cli
