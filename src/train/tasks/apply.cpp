#include "tapegrad/train/apply.h"

#include <utility>

#include "core/check.h"
#include "data/find_files.h"
#include "io/folder.h"
#include "io/image/pixels.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/diffusion/input_picture.h"
#include "train/run/file_jobs.h"

namespace tapegrad::train {
namespace {

std::string png_name(const std::string& name) {
  return io::extension(name) == ".png" ? name : without_extension(name) + ".png";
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
  return cat({pipeline.apply(picture.narrow(0, 0, last), options)[0],
              enlarger.prepared(picture).narrow(0, last, 1)});
}

}  // namespace

void apply(const SavedModel& model, const ApplyOptions& options) {
  require(!options.in.empty() && !options.out.empty(), "apply: in and out must not be empty");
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
    const Tensor result =
        apply_keeping_alpha(pipeline, load_image(in, {.channels = 0, .low = -1}), sample);
    io::make_parent_folders(out);
    save_image(out, result, {.low = -1});
    if (of_files && !of_files(++done, std::ssize(jobs))) throw Cancelled("apply: cancelled");
  }
}

}  // namespace tapegrad::train
