#include "options.h"

#include "tapegrad/core/threads.h"

namespace tapegrad::cli {

Option model_option(std::string& field) {
  return required(text_option("MODEL", "PATH", field,
                              "A run, its checkpoint, an export, or a diffusers pipeline folder"));
}

Option device_option(std::optional<Device>& field) {
  return choice_option("device", field, {{"auto", std::nullopt}, {"cpu", cpu}, {"cuda", cuda}},
                       "Where to compute (default: auto, a GPU if one works)");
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

void add_array_options(std::vector<Option>& options, train::ArrayOptions& field) {
  const auto set_range = [&field](const std::string& given) {
    const size_t comma = given.find(',');
    if (comma == std::string::npos) Option::reject("range", "LOW,HIGH, as in -1,1", given);
    field.range = {parse_number<double>("range", given.substr(0, comma)),
                   parse_number<double>("range", given.substr(comma + 1))};
  };
  const auto get_range = [&field] {
    return field.range ? Json(fmt::format("{},{}", field.range->first, field.range->second))
                       : Json();
  };
  options.insert(
      options.end(),
      {text_option("key", "NAME", field.key,
                   "The array that holds the images, in a file of several"),
       choice_option("layout", field.layout,
                     {{"nchw", train::AxisOrder::nchw}, {"nhwc", train::AxisOrder::nhwc}},
                     "That array's axes (default: as its shape suggests)"),
       {"range", "LOW,HIGH", "Its values of black and white (default: as its values suggest)",
        set_range, get_range},
       text_option("labels", "NAME", field.labels,
                   "The array, npy file or column of the metadata that holds the labels")});
}

}  // namespace tapegrad::cli
