#include "options.h"

#include "tapegrad/core/threads.h"

namespace tapegrad::cli {

Option model_option(std::string& field) {
  return required(text_option("MODEL", "PATH", field,
                              "A run, its checkpoint, an export, or a diffusers pipeline folder"));
}

Option overwrite_option(bool& field) {
  return switch_option("overwrite", field, "Replace what --out holds already, but never an input");
}

Option matching_option(VocodeOptions& field) {
  return number_option(
      "matching", field.matching,
      fmt::format("Rounds that hold each vocoder step to the spectrogram (default: {})",
                  field.matching));
}

Option threads_option() {
  return {
      "threads", "N", fmt::format("CPU threads (default: all cores, here {})", available_cores()),
      [](const std::string& given) { set_num_threads(parse_number("threads", given, 0, 1024)); },
      [] { return Json(num_threads()); }};
}

}  // namespace tapegrad::cli
