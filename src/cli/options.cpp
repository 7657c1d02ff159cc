#include "options.h"

#include "tapegrad/core/threads.h"

namespace tapegrad::cli {

Option model_option(std::string& field) {
  return required(
      text_option("MODEL", "PATH", field,
                  "A run, its checkpoint, an export, a .nam file or a diffusers pipeline folder"));
}

Option overwrite_option(bool& field) {
  return switch_option("overwrite", field, "Replace what --out holds already, but never an input");
}

Option matching_option(VocodeOptions& field) {
  return number_option(
      "matching", field.matching,
      fmt::format("Rounds that hold a vocoder's sound to the spectrogram (default: {})",
                  field.matching));
}

std::vector<Option> steering_options(SampleOptions& o) {
  return {number_option("steps", o.steps, "Denoising steps (default: the model's)", 1),
          choice_option("sampler", o.sampler,
                        {{"ddpm", Sampler::ddpm},
                         {"ddim", Sampler::ddim},
                         {"euler", Sampler::euler},
                         {"heun", Sampler::heun},
                         {"dpmpp-2m", Sampler::dpmpp_2m}},
                        "How to denoise (default: the model's, usually dpmpp-2m)"),
          text_option("class", "NAME", o.label,
                      "The class to make (default: each in turn, or an input's folder)"),
          text_option("prompt", "TAGS", o.prompt, "What to draw, as in \"blue, box\""),
          text_option("negative", "TAGS", o.negative, "What to steer away from"),
          number_option("guidance", o.guidance,
                        "Clearer and truer to the class and tags, but less varied; 1 is none "
                        "(default: the model's)"),
          switch_option("tile", o.tile, "Make opposite edges meet without a seam"),
          number_option("seed", o.seed, "Seeds the noise (default: 0)")};
}

Option threads_option() {
  return {
      "threads", "N", fmt::format("CPU threads (default: all cores, here {})", available_cores()),
      [](const std::string& given) { set_num_threads(parse_number("threads", given, 0, 1024)); },
      [] { return Json(num_threads()); }};
}

}  // namespace tapegrad::cli
