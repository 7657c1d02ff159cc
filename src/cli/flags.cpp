#include "flags.h"

#include "tapegrad/core/threads.h"

namespace tapegrad::cli {

Flag required(Flag flag) {
  flag.required = true;
  return flag;
}

Flag switch_flag(const std::string& name, bool& field, const std::string& help) {
  return {name, "", help, [&field](const std::string& /*given*/) { field = true; }};
}

Flag text_flag(const std::string& name, const std::string& value, std::string& field,
               const std::string& help) {
  return {name, value, help, [name, &field](const std::string& given) {
            require_usage(!given.empty(), "{} must not be empty", name);
            field = given;
          }};
}

Flag model_flag(std::string& field) {
  return required(text_flag("MODEL", "PATH", field,
                            "A run, its checkpoint, an export, or a diffusers pipeline folder"));
}

Flag device_flag(std::optional<Device>& field) {
  return choice_flag("--device", field, {{"auto", std::nullopt}, {"cpu", cpu}, {"cuda", cuda}},
                     "Where to compute (default: auto, a GPU if one works)");
}

Flag overwrite_flag(bool& field) {
  return switch_flag("--overwrite", field, "Replace what --out holds already, but never an input");
}

Flag matching_flag(VocodeOptions& field) {
  return number_flag(
      "--matching", field.matching,
      text("Rounds that hold each vocoder step to the spectrogram (default: {})", field.matching));
}

Flag threads_flag() {
  return {
      "--threads", "N", text("CPU threads (default: all cores, here {})", available_cores()),
      [](const std::string& given) { set_num_threads(parse_number("--threads", given, 0, 1024)); }};
}

void add_array_flags(std::vector<Flag>& flags, train::ArrayOptions& field) {
  const auto set_range = [&field](const std::string& given) {
    const size_t comma = given.find(',');
    require_usage(comma != std::string::npos, "--range must be LOW,HIGH, as in -1,1, but is \"{}\"",
                  given);
    field.range = {parse_number<double>("--range", given.substr(0, comma)),
                   parse_number<double>("--range", given.substr(comma + 1))};
  };
  flags.insert(flags.end(),
               {text_flag("--key", "NAME", field.key,
                          "The array that holds the images, in a file of several"),
                choice_flag("--layout", field.layout,
                            {{"nchw", train::AxisOrder::nchw}, {"nhwc", train::AxisOrder::nhwc}},
                            "That array's axes (default: as its shape suggests)"),
                {"--range", "LOW,HIGH",
                 "Its values of black and white (default: as its values suggest)", set_range},
                text_flag("--labels", "NAME", field.labels,
                          "The array, npy file or column of the metadata that holds the labels")});
}

}  // namespace tapegrad::cli
