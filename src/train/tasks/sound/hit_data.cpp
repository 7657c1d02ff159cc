#include "train/tasks/sound/hit_data.h"

#include <algorithm>
#include <cmath>
#include <regex>

#include "core/check.h"
#include "core/parallel.h"
#include "core/quantile.h"
#include "data/image/small_sets.h"
#include "io/file.h"
#include "tapegrad/autograd/ops/factories.h"

namespace tapegrad::train {
namespace {

class HitPictures final : public Selection {
 public:
  HitPictures(const std::shared_ptr<const Dataset>& sounds, const nn::Hits& space)
      : Selection(sounds),
        pictures_(io::allocate("the one-shots",
                               {size(), 1, space.config().rows, space.config().columns}, float32)) {
    constexpr int64_t at_once = 16;
    for (int64_t first = 0; first < size(); first += at_once) {
      const int64_t count = std::min(at_once, size() - first);
      pictures_.narrow(0, first, count).copy_(space.encode(read_items(*sounds, first, count)));
    }
  }

  Shape item_shape() const override { return pictures_.shape().slice(1, 4); }

  void read(int64_t index, Random& /*random*/, std::span<float> item) const override {
    std::ranges::copy(pictures_[index].span<float>(), item.begin());
  }

  /// Nothing is streamed or cut into segments from here on.
  std::vector<std::string> describe() const override {
    std::vector<std::string> lines = Selection::describe();
    std::erase_if(lines, [](const std::string& line) { return line.starts_with("streaming"); });
    return lines;
  }

 private:
  Tensor pictures_;
};

}  // namespace

std::vector<nn::Attack> attacks_of(const AudioFolder& folder) {
  std::vector<nn::Attack> attacks(folder.clips().size());
  parallel_for(std::ssize(attacks), 1 << 20, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      attacks[i] = nn::Attack::measure(folder.files().path(i), folder.clips()[i]);
    }
  });
  return attacks;
}

double typical_hit_seconds(const AudioFolder& folder, const std::vector<nn::Attack>& attacks) {
  const bool has_one_shots = std::ranges::any_of(attacks, &nn::Attack::is_one_shot);
  std::vector<double> seconds;
  for (size_t i = 0; i < attacks.size(); ++i) {
    if (has_one_shots && !attacks[i].is_one_shot) continue;
    seconds.push_back(static_cast<double>(attacks[i].end - attacks[i].onset) /
                      folder.clips()[i].sample_rate);
  }
  return quantile(seconds, 0.95);
}

bool are_notes(const std::vector<std::string>& classes) {
  const std::regex note("[A-Ga-g][#bs]?-?[0-9]?");
  return !classes.empty() && std::ranges::all_of(classes, [&](const std::string& name) {
    return std::regex_match(name, note);
  });
}

std::shared_ptr<const Dataset> hit_pictures(AudioFolder folder,
                                            const std::vector<nn::Attack>& attacks,
                                            const nn::Hits& space, double semitones) {
  const nn::HitsConfig& config = space.config();
  const double seconds =
      static_cast<double>(config.samples) / static_cast<double>(config.sample_rate);
  std::vector<Excerpt> excerpts = transposed(folder.excerpts(), semitones);
  for (Excerpt& excerpt : excerpts) {
    excerpt.first = attacks[excerpt.clip].onset;
    const double most = seconds * folder.clips()[excerpt.clip].sample_rate * excerpt.speed;
    excerpt.count = std::min<int64_t>(excerpt.count - excerpt.first, std::llround(most) + 2);
  }
  return std::make_shared<HitPictures>(
      std::make_shared<AudioDataset>(
          std::move(folder),
          AudioDatasetOptions{.sample_rate = static_cast<int>(config.sample_rate),
                              .channels = config.channels,
                              .samples = config.samples,
                              .keep_attacks = true,
                              .cache_bytes = 0,
                              .excerpts = excerpts}),
      space);
}

}  // namespace tapegrad::train
