#include <algorithm>
#include <optional>

#include "call.h"
#include "tapegrad/io/paths.h"
#include "tapegrad/nn/audio/audio_pipeline.h"

using namespace tapegrad;
using capi::Call;
using capi::guard;

struct TapegradModel {
  TapegradModel(const SavedModel& saved, Device device)
      : audio(saved.task() == "audio" ? std::optional(AudioPipeline(saved, device)) : std::nullopt),
        pipeline(audio ? audio->pipeline() : Pipeline(saved, device)) {
    for (const std::string& name : pipeline.config().classes) classes.push_back(name.c_str());
  }

  std::optional<AudioPipeline> audio;
  Pipeline pipeline;
  std::vector<const char*> classes;
};

namespace {

/// The one of `choices` that has this name.
template <class Enum>
Enum named(const Call& c, const char* what, const char* name, std::initializer_list<Enum> choices) {
  const auto* found =
      std::ranges::find(choices, std::string(name), [](Enum choice) { return to_string(choice); });
  std::string names;
  for (const Enum choice : choices) names += (names.empty() ? "" : ", ") + to_string(choice);
  c.check().that(found != choices.end(), "{} must be one of {}, but is \"{}\"", what, names,
                 io::escaped(name));
  return *found;
}

SampleOptions converted(Call& c, const TapegradSampleOptions& given) {
  SampleOptions options = {.count = given.count,
                           .label = given.label ? given.label : "",
                           .seed = given.seed,
                           .from = Tensor(c.optional("from", given.from)),
                           .strength = given.strength,
                           .noise = Tensor(c.optional("noise", given.noise))};
  if (given.steps != 0) options.steps = given.steps;
  if (given.guidance != nullptr) options.guidance = *given.guidance;
  if (given.sampler != nullptr) {
    using enum Sampler;
    options.sampler = named(c, "the sampler", given.sampler, {ddpm, ddim, euler, heun, dpmpp_2m});
  }
  if (given.progress != nullptr) {
    options.progress = [given](int64_t done, int64_t total) {
      return given.progress(done, total, given.context);
    };
  }
  return options;
}

}  // namespace

TapegradStatus tapegrad_model_load(const char* path, const char* device, TapegradModel** model) {
  return guard(__func__, {}, [&](Call& c) {
    c.required("the place for the model", model) = nullptr;
    const Device where = device ? named(c, "the device", device, {cpu, cuda}) : cpu;
    *model = new TapegradModel(SavedModel::load(&c.required("the path", path)), where);
  });
}

void tapegrad_model_free(TapegradModel* model) { delete model; }

TapegradStatus tapegrad_model_info(const TapegradModel* model, TapegradModelInfo* info) {
  return guard(__func__, {}, [&](Call& c) {
    const auto& [audio, pipeline, classes] = c.required("the model", model);
    const Shape shape = pipeline.sample_shape();
    c.required("info", info) = {.shape = {shape[0], shape[1], shape[2]},
                                .sample_rate = audio ? audio->sample_rate() : 0,
                                .class_count = std::ssize(classes),
                                .classes = classes.data()};
  });
}

TapegradStatus tapegrad_model_sample(const TapegradModel* model,
                                     const TapegradSampleOptions* options,
                                     DLManagedTensor** samples) {
  return guard(__func__, {samples}, [&](Call& c) -> Array {
    const Pipeline& pipeline = c.required("the model", model).pipeline;
    const SampleOptions job = converted(c, c.required("options", options));
    return (model->audio ? model->audio->sample(job) : pipeline.sample(job)).array();
  });
}
