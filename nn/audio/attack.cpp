#include "nn/audio/attack.h"

#include <algorithm>
#include <cmath>

#include "nn/audio/streaming.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::nn {

Attack Attack::measure(const std::string& path, const ClipInfo& clip) {
  const int64_t rate = clip.sample_rate;
  const int64_t length = std::min(clip.samples, 12 * rate);
  if (length == 0 || clip.peak == 0) return {};
  const Tensor sound(ClipReader(path, clip, clip.sample_rate).read(0, length));
  const Tensor sizes = amax(abs(sound), 0).contiguous();
  const std::span all = sizes.span<float>();
  const auto reaches = [&](double share) {
    const auto is_loud = [&](float size) { return size >= share * model_peak; };
    return std::ranges::find_if(all, is_loud) - all.begin();
  };
  // A stick or a pedal may rattle before the hit. The half wave that is loud enough is kept whole.
  const int64_t start = reaches(0.125);
  if (start == length) return {};
  int64_t onset = start;
  while (onset > 0 && start - onset < rate / 300 && all[onset] > 0.02) --onset;
  int64_t end = length;
  while (all[end - 1] < 3e-4) --end;
  // Of a longer file, a second of silence must follow.
  const bool ends = length == clip.samples || end < length - rate;
  const Tensor energy = square(sizes.slice(0, start, end));
  const double late = sum(energy.slice(0, energy.numel() / 2)).item() / sum(energy).item();
  return {.onset = std::max<int64_t>(onset - (rate / 4000), 0),
          .end = end,
          .is_one_shot = ends && reaches(0.5) - start < rate / 80 && late < 0.25};
}

}  // namespace tapegrad::nn
