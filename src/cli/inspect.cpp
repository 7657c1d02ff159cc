#include "inspect.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <mutex>
#include <set>

#include "options.h"
#include "progress.h"
#include "tapegrad/autograd/files.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/data/audio_dataset.h"
#include "tapegrad/io/file_info.h"
#include "tapegrad/io/json.h"
#include "tapegrad/nn/audio/audio_codec.h"
#include "tapegrad/nn/diffusion/tags.h"
#include "tapegrad/nn/saved_model.h"
#include "tapegrad/train/fit.h"
#include "tapegrad/train/outputs.h"

namespace tapegrad::cli {
namespace {

using io::FileKind;

struct InspectRequest {
  std::string path = {};
  std::string out = {};
  int64_t channels = 0;
  int64_t cell_width = 0;
  int64_t cell_height = 0;
  train::LabelOptions labels = {};
  train::ArrayOptions array = {};
  bool overwrite = false;
};

std::string type_and_shape(Dtype dtype, const Shape& shape) {
  return to_string(dtype) + " " + to_string(shape);
}

void write_out(const InspectRequest& request, const Tensor& decoded) {
  io::make_parent_folders(request.out);
  save(request.out, decoded);
  print("wrote {} to {}", type_and_shape(decoded.dtype(), decoded.shape()), request.out);
}

void inspect_image(const InspectRequest& request) {
  const io::ImageHeader header = io::read_image_header(request.path);
  Tensor decoded;
  if (request.out.empty()) {
    io::verify_image(request.path);
  } else {
    decoded = load_image(request.path, {.channels = request.channels > 0 ? request.channels : 3});
  }
  print("{}: {} image, {}x{}, {}", request.path, header.format, header.width, header.height,
        io::channel_name(header.channels));
  if (decoded.defined()) write_out(request, decoded);
}

void inspect_clip(const InspectRequest& request) {
  const std::string format = io::audio_format(request.path);
  // Only --out needs the whole clip in memory.
  const auto [samples, sample_rate] =
      request.out.empty() ? Clip() : load_audio(request.path, {.channels = request.channels});
  const ClipInfo clip = samples.defined() ? ClipInfo{.sample_rate = sample_rate,
                                                     .channels = samples.size(0),
                                                     .samples = samples.size(1),
                                                     .peak = amax(abs(samples)).item()}
                                          : ClipInfo::measure(request.path);
  print("{}: {}, {} Hz, {} channel{}, {} frames, {:.3f} s, peak {:.6f}", request.path, format,
        clip.sample_rate, clip.channels, clip.channels == 1 ? "" : "s", clip.samples,
        static_cast<double>(clip.samples) / clip.sample_rate, clip.peak);
  if (samples.defined()) write_out(request, samples);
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

train::LabelOptions labels_of(const InspectRequest& request) {
  train::LabelOptions labels = request.labels;
  labels.enabled = labels.enabled || !labels.pattern.empty() || !request.array.labels.empty();
  labels.column = request.array.labels;
  return labels;
}

void inspect_images(const InspectRequest& request) {
  // A t10k-* file that is named outright is to be described, not trained on.
  const bool is_idx = !is_folder(request.path) && io::kind_by_name(request.path) == FileKind::idx;
  const train::ImageDataset images(request.path, {.channels = request.channels,
                                                  .labels = labels_of(request),
                                                  .held_out = is_idx,
                                                  .array = request.array,
                                                  .pixel_art = std::nullopt,
                                                  .cell_height = request.cell_height,
                                                  .cell_width = request.cell_width});
  for (const std::string& line : images.describe()) print("{}", line);
  print_counts(images.classes(), images.size(), [&](int64_t i) { return images.label(i); });
  if (request.labels.captions) print_tags(nn::Vocabulary().with(images.captions()).tags());
  if (images.skipped() > 0) print("{} files skipped", images.skipped());
  print("fingerprint: {}", images.fingerprint());
  if (train::has_held_out_images(request.path))
    print("it has a held-out part, which --validate and evaluate take");
}

/// What `train` would choose for a folder, beyond what has been said of its files.
void print_training(const InspectRequest& request, const std::string& task) {
  const train::LabelOptions labels = labels_of(request);
  train::TrainOptions options = {.task = task,
                                 .data = request.path,
                                 .conditional = labels.enabled,
                                 .label_pattern = labels.pattern,
                                 .captions = labels.captions,
                                 .channels = request.channels,
                                 .cell_width = request.cell_width,
                                 .cell_height = request.cell_height,
                                 .array = request.array};
  std::string command =
      fmt::format("tapegrad train {} --data {} --out RUN", task, shell_path(request.path));
  if (labels.enabled) command += " --conditional";
  if (!labels.pattern.empty()) command += " --label-pattern " + shell_quoted(labels.pattern);
  if (labels.captions) command += " --captions";
  if (options.channels != 0) command += fmt::format(" --channels {}", options.channels);
  if (options.cell_width != 0)
    command += fmt::format(" --cell {}x{}", options.cell_width, options.cell_height);
  if (!labels.column.empty()) command += " --labels " + shell_quoted(labels.column);
  print("");
  print("{}", command);
  try {
    for (const std::string& line : train::preview(options)) fmt::print("  {}\n", line);
  } catch (const Error& error) {
    fmt::print("  would fail: {}\n", error.what());
  }
  if (task == "audio") print("`train vocoder` and `train codec` take such a folder, too");
}

void warn_once(std::string_view line) {
  static std::mutex mutex;
  static std::set<std::string> said;
  const std::scoped_lock lock(mutex);
  if (said.emplace(line).second) say("warning: " + std::string(line));
}

void inspect_folder(const InspectRequest& request) {
  set_warning_handler(warn_once);  // The files are read twice.
  const std::vector<train::DataFile> files =
      train::find_files(request.path, [](std::string_view name) {
        const FileKind kind = io::kind_by_name(name);
        return kind == FileKind::clip || kind == FileKind::image;
      });
  // Albums have covers, and samples have pictures of their spectrograms.
  const auto clips = std::ranges::count_if(files, [](const train::DataFile& file) {
    return io::kind_by_name(file.name) == FileKind::clip;
  });
  const bool is_audio = clips > 0 && 2 * clips >= std::ssize(files);
  is_audio ? print_clips(train::AudioFolder(request.path, labels_of(request)))
           : inspect_images(request);
  const std::vector<std::string> classes = train::subfolder_classes(files);
  if (!labels_of(request).enabled && !classes.empty())
    print("with --conditional, its sub-folders give {}", train::describe_classes(classes));
  print_training(request, is_audio ? "audio" : "image");
}

void inspect_model(const InspectRequest& request) { print_model(request.path); }

void inspect_unsaved_run(const InspectRequest& request) {
  print("{}: a run that has not saved a checkpoint yet", request.path);
  const std::string path = request.path + "/metrics.jsonl";
  std::ifstream metrics(path);
  if (!metrics) throw Error(io::escaped(path) + ": cannot be read: " + std::strerror(errno));
  std::optional<std::string> last;
  // What follows the last line break is still being written.
  for (std::string line; std::getline(metrics, line).good();) last = line;
  if (last) print("last logged: {}", *last);
}

void inspect_json(const InspectRequest& request) {
  print("{}: JSON, {}", request.path, io::Json::read(request.path).dump());
}

/// Adds what training would make of a file of arrays. Not every such file is meant for that.
void inspect_as_images(const InspectRequest& request, const io::ArrayListing& file) {
  const train::ArrayOptions& array = request.array;
  const bool asked = labels_of(request).enabled || !array.key.empty() || array.range ||
                     array.layout != train::AxisOrder::automatic;
  if (asked) return inspect_images(request);
  // A file with more arrays of that rank holds weights.
  constexpr int most_image_arrays = 3;
  const auto stacks = std::ranges::count_if(file.arrays, [](const auto& entry) {
    return entry.second.shape.size() == 3 || entry.second.shape.size() == 4;
  });
  const bool weights = stacks > most_image_arrays || io::extension(request.path) == ".safetensors";
  if (stacks == 0 || weights) return;
  try {
    inspect_images(request);
  } catch (const Error& error) {
    warn(fmt::format("as images to train on, {}", error.what()));
  }
}

void inspect_arrays(const InspectRequest& request) {
  const io::ArrayListing file = io::open_arrays(request.path);
  print("{}: {} array{}", request.path, file.arrays.size(), file.arrays.size() == 1 ? "" : "s");
  for (const auto& [name, array] : file.arrays)
    print("  {}: {}", name, type_and_shape(array.dtype, array.shape));
  for (const auto& [name, value] : file.metadata) print("  {} = {}", name, value);
  if (!request.out.empty()) {
    const auto chosen = file.arrays.size() == 1 && request.array.key.empty()
                            ? file.arrays.begin()
                            : file.arrays.find(request.array.key);
    if (chosen == file.arrays.end())
      throw Error(io::escaped(request.path) + ": choose one of its arrays for --out with --key");
    const Tensor array(chosen->second.read());
    write_out(request, is_half(array.dtype()) ? array.to(float32) : array);
    return;
  }
  // Only reading shows damage, and up to this size that takes seconds.
  constexpr int64_t checked_bytes = int64_t{1} << 30;
  for (const auto& [name, array] : file.arrays) {
    if (array.shape.numel() * size_of(array.dtype) <= checked_bytes) array.read();
  }
  inspect_as_images(request, file);
}

void inspect_tokens(const InspectRequest& request) {
  const auto [tokens, clip, codec] = EncodedClip::load(request.path);
  const double seconds = static_cast<double>(clip.samples) / clip.sample_rate;
  print("{}: tokens of {:.3f} s at {} Hz, as (channels, codebooks, frames) {}, from the codec {}",
        request.path, seconds, clip.sample_rate, type_and_shape(tokens.dtype(), tokens.shape()),
        codec.empty() ? "that you choose" : codec);
}

using Inspector = void (*)(const InspectRequest&);

Inspector inspector_for(const std::string& path) {
  if (is_model(path)) return inspect_model;
  if (is_folder(path)) {
    std::error_code error;
    const bool is_run = std::filesystem::is_regular_file(path + "/metrics.jsonl", error);
    return is_run ? inspect_unsaved_run : inspect_folder;
  }
  if (io::extension(path) == ".tokens") return inspect_tokens;
  if (io::extension(path) == ".onnx")
    throw Error(io::escaped(path) +
                ": tapegrad writes ONNX graphs but does not read them; inspect its run");
  const FileKind kind = io::kind_of(path);
  if (kind == FileKind::arrays || kind == FileKind::idx) return inspect_arrays;
  if (kind == FileKind::image) return inspect_image;
  if (kind == FileKind::clip) return inspect_clip;
  if (kind == FileKind::json) return inspect_json;
  throw Error(io::escaped(path) +
              ": is not a model, an image, a clip, or a JSON, npy, HDF5, safetensors or IDX file");
}

int run(const InspectRequest& request) {
  Inspector inspect = inspector_for(request.path);
  const bool is_as_data = request.cell_width != 0 || request.labels.captions;
  if (inspect == inspect_image && is_as_data) inspect = inspect_images;
  if (!request.out.empty()) {
    require_usage(io::extension(request.out) == ".npy",
                  fmt::format("--out must end in .npy, but is \"{}\"", request.out));
    require_usage(
        inspect == inspect_image || inspect == inspect_clip || inspect == inspect_arrays,
        fmt::format(
            "--out writes one image, clip or array, but {} is a model, a config or a data set",
            request.path));
    train::Outputs(request.overwrite)
        .reads(request.path)
        .reads(request.array.labels)
        .claim(request.out);
  }
  inspect(request);
  return 0;
}

}  // namespace

Command inspect_command() {
  const auto request = std::make_shared<InspectRequest>();
  const std::vector<Option> options = {
      required(text_option("PATH", "PATH", request->path,
                           "A model, a data set, or one image, clip or file of arrays")),
      text_option(
          "out", "FILE.npy", request->out,
          "Write it as decoded: an image as (3, H, W) in [0, 1], a clip as (channels, frames)"),
      overwrite_option(request->overwrite),
      number_option(
          "channels", request->channels,
          "Convert to this many; 4 keeps an image's transparency (default: 3, over white)", 1, 4),
      switch_option("conditional", request->labels.enabled, "Count the items of each class"),
      switch_option("captions", request->labels.captions, "List the tags of the images' captions"),
      size_option("cell", request->cell_width, request->cell_height,
                  "Count the cells of sprite sheets"),
      text_option("label_pattern", "REGEX", request->labels.pattern,
                  "Take the class from the first group in each file's name")};
  return {.name = "inspect",
          .summary = "Describe a model, a data set or a file",
          .example = "tapegrad inspect photo.jpg --out photo.npy",
          .options = joined({options, train::array_options(request->array)}),
          .run = [request] { return run(*request); }};
}

}  // namespace tapegrad::cli
