#include "tapegrad/data/audio_dataset.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/arithmetic.h"
#include "core/parallel.h"
#include "io/file.h"
#include "io/spill_file.h"
#include "kernels/checks.h"
#include "nn/audio/streaming.h"

namespace tapegrad::train {
namespace {

constexpr int64_t piece_samples = int64_t{1} << 20U;
constexpr int64_t longest_hit_seconds = 5;

/// A 16-bit recording is held in 16 bits, and a deeper one as floats.
template <class F>
void with_held_type(const ClipInfo& clip, const F& use) {
  clip.format == SampleFormat::int16 ? use(int16_t{}) : use(float{});
}

constexpr float full_scale = 32767;
void hold(float sample, float& held) { held = sample; }
void hold(float sample, int16_t& held) {
  held = static_cast<int16_t>(std::lrint(std::clamp(sample, -1.0F, 1.0F) * full_scale));
}
float held_value(float held) { return held; }
float held_value(int16_t held) { return static_cast<float>(held) / full_scale; }

}  // namespace

/// The folder's excerpts as the options convert them, and which items each one makes.
class AudioDataset::Clips {
 public:
  /// A clip that cannot seek would be decoded from its start for each segment, so if memory has no
  /// room for it, it is spilled to a temporary file.
  enum class Place : uint8_t { memory, spilled, streamed };

  struct Clip {
    /// Its place in the folder, the rate that it is read at, and where it starts at that rate.
    int64_t source = 0;
    int rate = 0;
    int64_t start = 0;
    int64_t length = 0;
    int64_t first_item = 0;
    bool from_start = false;
    Place place = Place::memory;
    /// Where its (channels, length) samples start in that place.
    int64_t offset = 0;
  };

  Clips(AudioFolder found, const AudioDatasetOptions& options)
      : folder(std::move(found)), options_(options) {
    const int64_t longest_hit =
        std::max(2 * options.samples, longest_hit_seconds * options.sample_rate);
    int64_t in_memory = 0;
    int64_t spilled = 0;
    for (const Excerpt& excerpt : options.excerpts.empty() ? folder.excerpts() : options.excerpts) {
      Clip& clip = all.emplace_back(located(excerpt));
      const ClipInfo& info = folder.clips()[clip.source];
      clip.first_item = items;
      clip.from_start = options.keep_attacks && clip.length <= longest_hit;
      items += clip.from_start ? 1 : ceil_div(clip.length, options.samples);
      with_held_type(info, [&]<class T>(T) {
        const int64_t bytes = round_up(options.channels * clip.length * int64_t{sizeof(T)}, 4);
        // Not by the free memory: a streamed clip can round differently, and a resumed run must
        // not.
        if (in_memory + bytes <= options.cache_bytes) {
          clip.offset = std::exchange(in_memory, in_memory + bytes);
        } else {
          clip.place = info.can_seek ? Place::streamed : Place::spilled;
          if (!info.can_seek) clip.offset = std::exchange(spilled, spilled + bytes);
        }
      });
    }
    memory_ = std::make_unique_for_overwrite<std::byte[]>(in_memory);
    spill_.emplace(spilled);
    parallel_for(std::ssize(all), piece_samples, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        if (all[i].place == Place::streamed) continue;
        with_held_type(info_of(i), [&]<class T>(T) { decode(i, 0, all[i].length, held<T>(i)); });
      }
    });
  }

  int64_t clip_of(int64_t item) const {
    require(item >= 0 && item < items, "AudioDataset: there is no item {} among {}", item, items);
    return std::ranges::upper_bound(all, item, {}, &Clip::first_item) - all.begin() - 1;
  }

  /// Writes samples [first, first + count) of clip i to the start of each row of an item.
  void read(int64_t i, int64_t first, int64_t count, std::span<float> item) const {
    with_held_type(info_of(i), [&]<class T>(T) {
      const bool is_streamed = all[i].place == Place::streamed;
      std::vector<T> streamed(is_streamed ? options_.channels * count : 0);
      if (is_streamed) decode(i, first, count, streamed.data());
      for (int64_t c = 0; c < options_.channels; ++c) {
        const T* row =
            is_streamed ? &streamed[c * count] : held<T>(i) + (c * all[i].length) + first;
        std::transform(row, row + count, &item[c * options_.samples],
                       [](T sample) { return held_value(sample); });
      }
    });
  }

  const ClipInfo& info_of(int64_t i) const { return folder.clips()[all[i].source]; }

  AudioFolder folder;
  std::vector<Clip> all;
  int64_t items = 0;

 private:
  Clip located(const Excerpt& excerpt) const {
    const auto [source, first, count, speed] = excerpt;
    require(source >= 0 && source < std::ssize(folder.clips()) && first >= 0 && count > 0 &&
                count <= folder.clips()[source].samples - first && speed >= 0.25 && speed <= 4,
            "AudioDataset: clip {} has no {} samples from {} on to play at the speed {}", source,
            count, first, speed);
    const int own_rate = folder.clips()[source].sample_rate;
    // Rates with a large common factor are resampled in small pieces.
    const int rate = speed == 1
                         ? options_.sample_rate
                         : 50 * static_cast<int>(std::ceil(options_.sample_rate / speed / 50));
    return {.source = source,
            .rate = rate,
            .start = io::resampled_frames(first, own_rate, rate),
            .length = std::max<int64_t>(io::resampled_frames(count, own_rate, rate), 1)};
  }

  template <class T>
  T* held(int64_t i) const {
    std::byte* start = all[i].place == Place::memory ? memory_.get() : spill_->data();
    return reinterpret_cast<T*>(start + all[i].offset);
  }

  /// Writes (channels, count) samples of clip i.
  template <class T>
  void decode(int64_t i, int64_t first, int64_t count, T* out) const {
    ClipReader reader(folder.files().path(all[i].source), info_of(i), all[i].rate);
    for (int64_t done = 0; done < count; done += piece_samples) {
      const int64_t size = std::min(piece_samples, count - done);
      const Array piece = reader.read(all[i].start + first + done, size, options_.channels);
      const float* in = piece.data<float>();
      for (int64_t c = 0; c < options_.channels; ++c) {
        for (int64_t n = 0; n < size; ++n) hold(*in++, out[(c * count) + done + n]);
      }
    }
  }

  AudioDatasetOptions options_;
  std::unique_ptr<std::byte[]> memory_;
  std::optional<io::SpillFile> spill_;
};

AudioDataset::AudioDataset(AudioFolder folder, const AudioDatasetOptions& options)
    : options_(options) {
  if (options.sample_rate == 0) options_.sample_rate = folder.sample_rate();
  const kernels::Check check("AudioDataset");
  check.that(sample_rate() >= 1 && sample_rate() <= io::max_sample_rate,
             "the sample rate must be from 1 to {}, but is {}", io::max_sample_rate, sample_rate());
  check.that(options.channels >= 1 && options.channels <= 64 && options.samples >= 1 &&
                 options.samples <= 64 * piece_samples,
             "an item must have 1 to 64 channels of 1 to {} samples, but has {} of {}",
             64 * piece_samples, options.channels, options.samples);
  clips_ = std::make_shared<const Clips>(std::move(folder), options_);
}

const AudioFolder& AudioDataset::folder() const { return clips_->folder; }

int64_t AudioDataset::size() const { return clips_->items; }

void AudioDataset::read(int64_t index, Random& random, std::span<float> item) const {
  const int64_t samples = options_.samples;
  require(std::ssize(item) == item_shape().numel(), "AudioDataset: an item is {}, not {} values",
          item_shape(), item.size());
  const int64_t i = clips_->clip_of(index);
  const Clips::Clip& clip = clips_->all[i];
  int64_t first = (index - clip.first_item) * samples;
  if (options_.random_segments && !clip.from_start && clip.length > samples) {
    first = random.next().below(clip.length - samples + 1, 0);
  }
  std::ranges::fill(item, 0);
  clips_->read(i, first, std::min(samples, clip.length - first), item);
}

std::vector<std::string> AudioDataset::classes() const { return clips_->folder.files().classes(); }

int64_t AudioDataset::label(int64_t index) const {
  return clips_->folder.files()[clips_->all[clips_->clip_of(index)].source].label;
}

std::vector<std::string> AudioDataset::describe() const {
  const auto clips = [](int64_t count) { return text("{} clip{}", count, count == 1 ? "" : "s"); };
  const std::vector<ClipInfo>& infos = clips_->folder.clips();
  const std::string layout =
      options_.channels == 1 ? "mono" : text("{} channels", options_.channels);
  std::vector<std::string> lines = {
      text("{}, {:.1f} minutes in all, as {} items of {:.3g} s at {} Hz, {}",
           clips(std::ssize(infos)), folder().seconds() / 60, size(),
           static_cast<double>(options_.samples) / sample_rate(), sample_rate(), layout),
      text("scaling each clip to a peak of {}", model_peak)};

  const auto report = [&](std::string_view pattern, const auto& range, const auto& applies) {
    const int64_t count = std::ranges::count_if(range, applies);
    if (count > 0) lines.push_back(text(pattern, clips(count), sample_rate(), layout));
  };
  using Clip = Clips::Clip;
  std::vector<Clip> plain = clips_->all;
  std::erase_if(plain, [&](const Clip& clip) { return clip.rate != sample_rate(); });
  const int64_t samples = options_.samples;
  report("resampling {0} to {1} Hz", infos,
         [&](const ClipInfo& info) { return info.sample_rate != sample_rate(); });
  report("converting {0} to {2}", infos,
         [&](const ClipInfo& info) { return info.channels != options_.channels; });
  report("turning over a channel of {0}, which is in opposite phase and would cancel the others",
         infos, [&](const ClipInfo& info) {
           return info.inverted != 0 && info.channels > options_.channels;
         });
  report("padding {0} with silence", plain,
         [&](const Clip& clip) { return clip.length < samples; });
  report("taking the beginning of {0}", plain,
         [&](const Clip& clip) { return clip.length > samples && clip.from_start; });
  report("cutting {0} into segments", plain,
         [&](const Clip& clip) { return clip.length > samples && !clip.from_start; });
  report("streaming {0} from disk", plain,
         [](const Clip& clip) { return clip.place != Clips::Place::memory; });
  std::ranges::copy(folder().files().describe(), std::back_inserter(lines));
  if (!classes().empty()) lines.push_back(describe_classes(classes()));
  return lines;
}

std::string AudioDataset::fingerprint() const { return clips_->folder.files().fingerprint(); }

int64_t AudioDataset::skipped() const { return clips_->folder.files().skipped(); }

std::optional<uint64_t> AudioDataset::content_hash(int64_t index) const {
  const int64_t i = clips_->clip_of(index);
  const ClipInfo& clip = clips_->info_of(i);
  // A clip counts once, however many items it makes.
  if (index != clips_->all[i].first_item || clips_->all[i].rate != sample_rate() ||
      clip.peak == 0) {
    return std::nullopt;
  }
  return clip.hash;
}

std::string AudioDataset::origin(int64_t index) const {
  return io::escaped(folder().files().path(clips_->all[clips_->clip_of(index)].source));
}

}  // namespace tapegrad::train
