#include "tapegrad/train/apply.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "core/check.h"
#include "data/find_files.h"
#include "io/folder.h"
#include "io/image/pixels.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/diffusion/input_picture.h"
#include "train/run/file_jobs.h"
#include "train/tasks/effect/apply_effect.h"

namespace tapegrad::train {
namespace {

std::string png_name(const std::string& name) {
  return io::extension(name) == ".png" ? name : without_extension(name) + ".png";
}

/// The colours of a picture with alpha, with those of its edges spread under the clear pixels,
/// where an editor may have left anything.
Tensor bled_colours(const Tensor& picture) {
  const Pieces parts = picture.unsqueeze(0).split({picture.size(0) - 1, 1}, 1);
  Tensor known = (parts[1] > -1).to(float32);
  Tensor colours = parts[0] * known;
  const auto around = [](const Tensor& x) { return avg_pool2d(x, 3, {.stride = 1, .padding = 1}); };
  for (int reach = 0; reach < 16; ++reach) {
    const Tensor share = around(known);
    colours = where(known > 0, colours, around(colours) / share.clamp(1e-6));
    known = (share > 0).to(float32);
  }
  return colours[0];
}

/// The name of the folder that a file lies in, if that is one of the model's classes.
std::string class_by_folder(const Pipeline& pipeline, const std::string& path) {
  const std::string folder =
      io::escaped(std::filesystem::path(path).parent_path().filename().native());
  return std::ranges::count(pipeline.config().classes, folder) > 0 ? folder : "";
}

/// A model that restores only colours leaves the picture's transparency as it was.
Tensor apply_keeping_alpha(const Pipeline& pipeline, const Tensor& picture,
                           const SampleOptions& options) {
  const int64_t last = picture.size(0) - 1;
  if (!pipeline.config().restores || io::has_alpha(pipeline.sample_shape()[0]) ||
      !io::has_alpha(picture.size(0)) || amin(picture[last]).item() == 1) {
    return pipeline.apply(picture, options)[0];
  }
  const nn::InputPicture enlarger(picture.size(0),
                                  pipeline.model().get<nn::InputPicture>("input").upscale());
  return cat({pipeline.apply(bled_colours(picture), options)[0],
              enlarger.prepared(picture).narrow(0, last, 1)});
}

}  // namespace

void apply(const SavedModel& model, const ApplyOptions& options) {
  require(!options.in.empty() && !options.out.empty(), "apply: in and out must not be empty");
  if (model.task() == "effect") return apply_effect(model, options);
  require(model.settings.contains("input"),
          "apply: {} was not trained on pairs; train a model with `input` or `upscale`",
          model.source);
  const Pipeline pipeline(model, options.device);
  SampleOptions sample = options.sample;
  const Progress of_files =
      io::is_folder(options.in) ? std::exchange(sample.progress, {}) : Progress();
  const auto find = [&] {
    DataFiles files(options.in, Media::images, {}, Split::all);
    files.survey([](const std::string& file) {
      io::verify_image(file);
      return 0;
    });
    return files;
  };
  const std::vector<FileJob> jobs =
      claim_jobs(options.in, options.out, find, png_name, options.outputs);
  require(io::extension(jobs.front().out) == ".png",
          "apply: `out` must be a .png or a folder, but is {}", io::escaped(options.out));
  for (int64_t done = 0; const auto& [in, out] : jobs) {
    if (options.sample.label.empty()) sample.label = class_by_folder(pipeline, in);
    const Tensor picture = load_image(in, {.channels = 0, .low = -1});
    if (pipeline.config().restores && pipeline.sample_shape()[0] < 3 && picture.size(0) >= 3) {
      warn(text("{} comes out grey, as the model's data was", io::escaped(in)));
    }
    const Tensor result = apply_keeping_alpha(pipeline, picture, sample);
    io::make_parent_folders(out);
    save_image(out, result, {.low = -1});
    if (of_files && !of_files(++done, std::ssize(jobs))) throw Cancelled("apply: cancelled");
  }
}

}  // namespace tapegrad::train
