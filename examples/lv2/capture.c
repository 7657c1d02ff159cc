// An LV2 plug-in that plays the model.nam in its bundle. docs/effects.md shows how to use it.

#include <lv2/core/lv2.h>
#include <stdio.h>
#include <stdlib.h>
#include <tapegrad/capi.h>

typedef struct {
  TapegradEffect* effect;
  /// In the order of manifest.ttl.
  float* ports[2];
} Capture;

static void cleanup(LV2_Handle handle) {
  tapegrad_effect_free(((Capture*)handle)->effect);
  free(handle);
}

static LV2_Handle instantiate(const LV2_Descriptor* descriptor, double rate, const char* bundle,
                              const LV2_Feature* const* features) {
  (void)features;
  Capture* capture = calloc(1, sizeof(Capture));
  if (capture == NULL) return NULL;
  char path[4096];
  snprintf(path, sizeof(path), "%smodel.nam", bundle);
  if (tapegrad_effect_load(path, &capture->effect) != TAPEGRAD_OK) {
    fprintf(stderr, "%s: %s\n", descriptor->URI, tapegrad_last_error());
  } else if ((double)tapegrad_effect_sample_rate(capture->effect) != rate) {
    fprintf(stderr, "%s: %s is for %.0f Hz, but the host runs at %.0f Hz\n", descriptor->URI, path,
            (double)tapegrad_effect_sample_rate(capture->effect), rate);
  } else {
    return capture;
  }
  cleanup(capture);
  return NULL;
}

static void connect_port(LV2_Handle handle, uint32_t port, void* samples) {
  ((Capture*)handle)->ports[port] = samples;
}

static void activate(LV2_Handle handle) { tapegrad_effect_reset(((Capture*)handle)->effect); }

static void run(LV2_Handle handle, uint32_t count) {
  const Capture* capture = handle;
  tapegrad_effect_process(capture->effect, capture->ports[0], capture->ports[1], count);
}

LV2_SYMBOL_EXPORT const LV2_Descriptor* lv2_descriptor(uint32_t index) {
  static const LV2_Descriptor descriptor = {.URI = "urn:tapegrad:capture",
                                            .instantiate = instantiate,
                                            .connect_port = connect_port,
                                            .activate = activate,
                                            .run = run,
                                            .cleanup = cleanup};
  return index == 0 ? &descriptor : NULL;
}
