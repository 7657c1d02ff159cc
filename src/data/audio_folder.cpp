#include <algorithm>
#include <map>

#include "core/check.h"
#include "core/quantile.h"
#include "io/file.h"
#include "tapegrad/data/audio_dataset.h"

namespace tapegrad::train {

AudioFolder::AudioFolder(const std::string& path, const LabelOptions& labels, Split split)
    : files_(path, Media::audio, labels, split), clips_(files_.survey([](const std::string& file) {
        const ClipInfo clip = ClipInfo::measure(file);
        require(clip.samples > 0, "{}: the clip has no samples", io::escaped(file));
        return clip;
      })) {}

int AudioFolder::sample_rate() const {
  std::map<int, int64_t, std::greater<>> counts;
  for (const ClipInfo& clip : clips_) ++counts[clip.sample_rate];
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

int64_t AudioFolder::channels() const {
  return std::ranges::max(clips_, {}, &ClipInfo::channels).channels;
}

double AudioFolder::typical_seconds() const {
  std::vector<double> seconds;
  seconds.reserve(clips_.size());
  for (const ClipInfo& clip : clips_) {
    seconds.push_back(static_cast<double>(clip.samples) / clip.sample_rate);
  }
  return quantile(seconds, 0.95);
}

double AudioFolder::seconds() const {
  double sum = 0;
  for (const ClipInfo& clip : clips_) sum += static_cast<double>(clip.samples) / clip.sample_rate;
  return sum;
}

std::vector<Excerpt> AudioFolder::excerpts() const {
  std::vector<Excerpt> whole;
  whole.reserve(clips_.size());
  for (const ClipInfo& clip : clips_) whole.push_back({std::ssize(whole), 0, clip.samples});
  return whole;
}

}  // namespace tapegrad::train
