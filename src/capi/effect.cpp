#include "tapegrad/nn/audio/effect.h"

#include "call.h"

using namespace tapegrad;

struct TapegradEffect : Effect {};

TapegradStatus tapegrad_effect_load(const char* path, TapegradEffect** effect) {
  return capi::guard(__func__, {}, [&](capi::Call& c) {
    c.required("the place for the effect", effect) = nullptr;
    *effect = new TapegradEffect{Effect::load(&c.required("the path", path))};
  });
}

void tapegrad_effect_free(TapegradEffect* effect) { delete effect; }

int64_t tapegrad_effect_sample_rate(const TapegradEffect* effect) {
  return effect != nullptr ? effect->sample_rate() : 0;
}

TapegradStatus tapegrad_effect_process(TapegradEffect* effect, const float* in, float* out,
                                       int64_t count) {
  if (effect == nullptr || count < 0 || (count > 0 && (in == nullptr || out == nullptr)))
    return TAPEGRAD_ERROR;
  effect->process(in, out, count);
  return TAPEGRAD_OK;
}

TapegradStatus tapegrad_effect_reset(TapegradEffect* effect) {
  if (effect == nullptr) return TAPEGRAD_ERROR;
  effect->reset();
  return TAPEGRAD_OK;
}
