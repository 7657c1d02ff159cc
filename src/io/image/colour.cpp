// From the colours of a file to sRGB, by its ICC profile.

#include <lcms2.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "core/check.h"
#include "io/image/image_decoder.h"
#include "io/image/pixels.h"

namespace tapegrad::io {
namespace {

using Profile = std::unique_ptr<void, cmsBool (*)(cmsHPROFILE)>;
/// Null where the profile has nothing to change.
using Transform = std::shared_ptr<void>;

/// A kind of pixels.
struct Samples {
  /// 1 is grey, 3 RGB and 4 CMYK.
  uint32_t colours = 3;
  bool alpha = false;
  bool floats = false;

  Samples converted() const { return {std::min(colours, 3U), alpha, floats}; }

  cmsUInt32Number format() const {
    // Little CMS would take the floats of its CMYK for percentages.
    const uint32_t inks = floats ? PT_ANY : PT_CMYK;
    const uint32_t space = colours == 4 ? inks : colours == 3 ? PT_RGB : PT_GRAY;
    return COLORSPACE_SH(space) | CHANNELS_SH(colours) | EXTRA_SH(alpha ? 1U : 0U) |
           (floats ? FLOAT_SH(1U) | BYTES_SH(4U) : BYTES_SH(1U));
  }
};

Transform new_transform(const Profile& source, const Samples& samples) {
  Profile target(cmsCreate_sRGBProfile(), cmsCloseProfile);
  cmsUInt32Number flags = cmsFLAGS_COPY_ALPHA;
  if (samples.colours == 1) {
    const auto* curve = static_cast<cmsToneCurve*>(cmsReadTag(target.get(), cmsSigGreenTRCTag));
    target.reset(cmsCreateGrayProfile(cmsD50_xyY(), curve));
    // The usual 33 points would bend the shadows.
    flags |= cmsFLAGS_GRIDPOINTS(255U);
  }
  void* made = cmsCreateTransform(source.get(), samples.format(), target.get(),
                                  samples.converted().format(), INTENT_PERCEPTUAL, flags);
  return made != nullptr ? Transform(made, cmsDeleteTransform) : nullptr;
}

/// The profiles that call themselves sRGB differ in their last digits, so it is told by what it
/// does to every grey and to a lattice of colours.
bool is_srgb(const Profile& source, uint32_t colours) {
  constexpr int rounding = 2;
  std::vector<uint8_t> probes;
  for (int grey = 0; grey < 256; ++grey) probes.insert(probes.end(), colours, grey);
  for (int i = 0; i < 64; ++i) {
    for (const int step : {i % 4, i / 4 % 4, i / 16}) probes.push_back(32 + (64 * step));
  }
  const Transform transform = new_transform(source, {.colours = colours});
  if (!transform) return false;
  std::vector<uint8_t> results(probes.size());
  cmsDoTransform(transform.get(), probes.data(), results.data(), probes.size() / colours);
  return std::ranges::equal(probes, results,
                            [](int a, int b) { return std::abs(a - b) <= rounding; });
}

Transform transform_from(const std::string& name, std::string_view profile,
                         const Samples& samples) {
  const Profile source(cmsOpenProfileFromMem(profile.data(), profile.size()), cmsCloseProfile);
  if (source) {
    // A program that makes a picture grey or RGB often leaves the old profile in it.
    if (cmsChannelsOf(cmsGetColorSpace(source.get())) != samples.colours) return nullptr;
    if (samples.colours < 4 && is_srgb(source, samples.colours)) return nullptr;
    if (Transform transform = new_transform(source, samples)) return transform;
  }
  warn(text("{}: has a damaged colour profile, so it and others with the same one are read without",
            name));
  return nullptr;
}

/// A transform takes milliseconds to make, and the files of a data set share a few.
Transform shared_transform(const std::string& name, std::string profile, const Samples& samples) {
  constexpr size_t most_kept = 64;
  static std::mutex mutex;
  static std::map<std::pair<cmsUInt32Number, std::string>, Transform> kept;
  // Copies of one profile may differ in their date and their checksum.
  if (profile.size() >= sizeof(cmsICCHeader)) {
    std::fill_n(&profile[offsetof(cmsICCHeader, date)], sizeof(cmsDateTimeNumber), '\0');
    std::fill_n(&profile[offsetof(cmsICCHeader, profileID)], sizeof(cmsProfileID), '\0');
  }
  const std::pair key(samples.format(), std::move(profile));
  const std::scoped_lock lock(mutex);
  if (const auto found = kept.find(key); found != kept.end()) return found->second;
  if (kept.size() == most_kept) kept.clear();
  return kept.emplace(key, transform_from(name, key.second, samples)).first->second;
}

/// Without a profile, each ink takes its share of the light.
template <class T>
void subtract_inks(const Array& inks, const Array& rgb) {
  const int64_t channels = rgb.size(2);
  const T* from = inks.data<T>();
  T* to = rgb.data<T>();
  for (int64_t left = rgb.numel() / channels; left > 0;
       --left, from += channels + 1, to += channels) {
    for (int c = 0; c < 3; ++c) store((1 - to_unit(from[c])) * (1 - to_unit(from[3])), to[c]);
    if (has_alpha(channels)) to[3] = from[4];
  }
}

}  // namespace

Array srgb_pixels(const std::string& name, const DecodedImage& image) {
  const Array& stored = image.pixels;
  const int64_t channels = image.header.channels;
  const bool alpha = has_alpha(channels);
  const Samples samples = {.colours = static_cast<uint32_t>(stored.size(2) - (alpha ? 1 : 0)),
                           .alpha = alpha,
                           .floats = stored.dtype() == float32};
  const Transform transform =
      image.profile.empty() ? nullptr : shared_transform(name, image.profile, samples);
  if (!transform && samples.colours < 4) return stored;

  Array result = allocate(name, {stored.size(0), stored.size(1), channels}, stored.dtype());
  if (!transform) {
    (samples.floats ? subtract_inks<float> : subtract_inks<uint8_t>)(stored, result);
    return result;
  }
  cmsDoTransform(transform.get(), stored.bytes(), result.bytes(), result.numel() / channels);
  if (samples.floats) {
    // Floats go beyond what sRGB can show, and an odd curve makes NaN.
    std::for_each_n(result.data<float>(), result.numel(),
                    [](float& x) { x = x > 0 ? std::min(x, 1.0F) : 0; });
  }
  return result;
}

}  // namespace tapegrad::io
