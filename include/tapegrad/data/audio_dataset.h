#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tapegrad/core/held.h"
#include "tapegrad/data/data_files.h"
#include "tapegrad/data/dataset.h"
#include "tapegrad/nn/audio/clip_info.h"

namespace tapegrad::train {

/// A part of one of a folder's clips.
struct Excerpt {
  int64_t clip = 0;
  /// In the clip's own samples.
  int64_t first = 0;
  int64_t count = 0;
  /// It is played this many times as fast, and so as much higher.
  double speed = 1;
};

/// The clips in and below a folder, or one clip. Each is decoded once to measure it, and skipped
/// with a warning if it is unreadable or empty.
class AudioFolder {
 public:
  explicit AudioFolder(const std::string& path, const LabelOptions& labels = {},
                       Split split = Split::training);

  const DataFiles& files() const { return files_; }
  const std::vector<ClipInfo>& clips() const { return clips_; }

  /// The commonest rate.
  int sample_rate() const;
  /// The most that a clip has.
  int64_t channels() const;
  /// A length that nineteen clips in twenty do not exceed.
  double typical_seconds() const;
  /// Of all clips together.
  double seconds() const;
  /// Each clip, whole.
  std::vector<Excerpt> excerpts() const;

 private:
  DataFiles files_;
  std::vector<ClipInfo> clips_;
};

struct AudioDatasetOptions {
  /// 0 is the folder's commonest.
  int sample_rate = 0;
  int64_t channels = 1;
  /// The length of an item.
  int64_t samples = 16384;
  /// Makes one item of a clip of up to five seconds or two items, which starts where the clip does.
  bool keep_attacks = false;
  /// Otherwise the segments of a recording follow each other, as evaluation needs.
  bool random_segments = true;
  /// What may be kept in memory. The other clips are read from disk as they are needed.
  int64_t cache_bytes = int64_t{1} << 30;
  /// What to take in place of each whole clip.
  std::vector<Excerpt> excerpts = {};
};

/// Segments (channels, samples) of clips that are each scaled to model_peak. A recording is as many
/// items as it has segments, and a short clip is padded with silence. Copies share their data.
class AudioDataset final : public Dataset {
 public:
  explicit AudioDataset(AudioFolder folder, const AudioDatasetOptions& options = {});
  explicit AudioDataset(const std::string& path, const AudioDatasetOptions& options = {})
      : AudioDataset(AudioFolder(path), options) {}

  const AudioFolder& folder() const;
  int sample_rate() const { return options_.sample_rate; }

  int64_t size() const override;
  Shape item_shape() const override { return {options_.channels, options_.samples}; }
  void read(int64_t index, Random& random, std::span<float> item) const override;
  std::vector<std::string> classes() const override;
  int64_t label(int64_t index) const override;
  std::vector<std::string> describe() const override;
  std::string fingerprint() const override;
  int64_t skipped() const override;
  std::optional<uint64_t> content_hash(int64_t index) const override;
  std::string origin(int64_t index) const override;

 private:
  class Clips;

  AudioDatasetOptions options_;
  Held<std::shared_ptr<const Clips>> clips_;
};

}  // namespace tapegrad::train
