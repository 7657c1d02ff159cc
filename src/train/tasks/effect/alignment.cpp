#include "train/tasks/effect/alignment.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/check.h"
#include "core/quantile.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::train {
namespace {

constexpr int64_t level_hop = 512;
constexpr int64_t least_probe = 4096;
constexpr StftOptions response_frames = {.n_fft = 2048, .hop = 1024, .pad_mode = PadMode::constant};
/// Those of such a frame in which any instrument has something to say.
constexpr int64_t low_bins = 100;
/// How much of a device's response lies on either side of its peak.
constexpr int64_t response_reach = 256;

int64_t loudest(const Tensor& x) { return static_cast<int64_t>(argmax(abs(x), 0).item()); }

/// conj(a) b
Tensor cross_spectrum(const Tensor& a, const Tensor& b) {
  const Pieces x = unbind(a, -1);
  const Pieces y = unbind(b, -1);
  return stack({(x[0] * y[0]) + (x[1] * y[1]), (x[0] * y[1]) - (x[1] * y[0])}, -1);
}

/// The sum of a[t] b[t + lag] over the last dimension, for `count` lags from `first` on.
Tensor correlation(const Tensor& a, const Tensor& b, int64_t first, int64_t count) {
  const FftOptions size = {std::bit_ceil(static_cast<uint64_t>(a.size(-1) + b.size(-1)))};
  return roll(irfft(cross_spectrum(rfft(a, size), rfft(b, size)), size), -first, -1)
      .narrow(-1, 0, count);
}

/// The logarithm of the power (bands, frames), down to 60 dB below the loudest.
Tensor band_levels(const Recording& recording) {
  constexpr int bands = 14;
  const Tensor members = zeros({bands, level_hop + 1});
  const auto edge = [](double band) { return std::lround(2 * std::pow(128, band / bands)); };
  for (int band = 0; band < bands; ++band)
    members[band].slice(0, edge(band), edge(band + 1)).fill_(1);
  const StftOptions frames = {2 * level_hop, level_hop, 0, true, PadMode::constant};
  const Tensor power = matmul(members, stft_magnitude(recording.samples, frames).square());
  return log((power / amax(power).clamp(1e-30)) + 1e-6);
}

/// What brings each bin of a spectrum (bins, frames, 2) to one level. A sustained note matches
/// itself at every period, but its faint partials and noises do not.
Tensor flattening(const Tensor& spectrum) {
  const Tensor sizes = norm(spectrum, -1, true);
  return 1 / (sizes + (1e-3 * amax(sizes, 0, true)) + 1e-9);
}

Tensor flattened(const Tensor& sound) {
  const Tensor spectrum = stft(sound, response_frames);
  return istft(spectrum * flattening(spectrum), response_frames, sound.numel());
}

/// Sums over frames from which the linear part of a device follows.
struct Response {
  void add(const Tensor& dry, const Tensor& wet) {
    const Tensor x = stft(dry, response_frames);
    const Tensor y = stft(wet, response_frames);
    const Tensor weights = flattening(x) * flattening(y);
    cross.add_(sum(weights * cross_spectrum(x, y), 1));
    dry_power.add_(sum(weights * x.square(), {1, 2}));
    wet_power.add_(sum(weights * y.square(), {1, 2}));
    frames += static_cast<double>(x.size(1));
  }

  /// The share of the wet sound that a filter explains, less what chance gives.
  double coherence() const {
    const Tensor shares = sum(cross.square(), 1) / (dry_power * wet_power).clamp(1e-20);
    return mean(shares.narrow(0, 0, low_bins)).item() - (1 / frames);
  }

  /// The impulse response, with the lag 0 in its middle.
  Tensor impulse() const {
    const Tensor power = dry_power + (0.01 * mean(dry_power.narrow(0, 0, low_bins)));
    return roll(irfft(cross / power.unsqueeze(1)), response_frames.hop, 0);
  }

  Tensor cross = zeros({response_frames.hop + 1, 2});
  Tensor dry_power = zeros({response_frames.hop + 1});
  Tensor wet_power = zeros({response_frames.hop + 1});
  double frames = 0;
};

/// A piece of the dry sound, compared with the wet at many delays.
struct Probe {
  /// By how much its best delay stands out. Unrelated sound reaches about 4.
  double clarity() const {
    return amax(abs(scores)).item() / (mean(scores.square()).sqrt().item() + 1e-20);
  }

  int64_t start;
  Tensor scores;
  /// Its own, if that is clear.
  std::optional<int64_t> delay = {};
};

/// The search for one take's delay.
class Search {
 public:
  Search(Take& take, int64_t most_probes, int rate)
      : take(take),
        rate_(rate),
        dry_levels_(band_levels(take.dry)),
        wet_levels_(band_levels(take.wet)) {
    // Neither distortion nor drift hides when each band rises and falls.
    const auto changes = [](const Tensor& x) {
      return (x.slice(1, 1) - x.slice(1, 0, -1)).clamp(-2, 2);
    };
    const int64_t earliest = 2 - dry_levels_.size(1);
    const Tensor scores = correlation(changes(dry_levels_), changes(wet_levels_), earliest,
                                      wet_levels_.size(1) - 1 - earliest);
    const int64_t rough =
        (earliest + static_cast<int64_t>(argmax(sum(scores, 0), 0).item())) * level_hop;

    const int64_t first = std::max<int64_t>(-rough, 0);
    const int64_t overlap = std::min(take.dry.size(), take.wet.size() - rough) - first;
    length_ = std::clamp<int64_t>(overlap / 8, least_probe, 8 * least_probe);
    const int64_t reach = least_probe + (overlap / 2000);
    earliest_ = rough - reach;
    const int64_t count = std::clamp<int64_t>(overlap / length_, 1, most_probes);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t start = richest(first + (overlap * i / count), overlap / count);
      probes.push_back(
          {start, correlation(flattened(take.dry.excerpt(start, length_)),
                              flattened(take.wet.excerpt(start + earliest_, length_ + (2 * reach))),
                              0, 2 * reach)});
    }
  }

  /// Finds where the scores take the shape that they have in the clearest probe, which cancels the
  /// device's own phase. Prefers the delay `usual`, and returns whether the shape is upside down.
  bool match(const Tensor& shape, std::optional<int64_t> usual) {
    Tensor total = zeros_like(probes[0].scores);
    for (Probe& probe : probes) {
      const Tensor fit = correlation(shape, probe.scores, -response_reach, total.numel());
      if (probe.clarity() >= 8) probe.delay = earliest_ + loudest(fit);
      total.add_(fit);
    }
    int64_t best = loudest(total);
    if (const int64_t at = usual.value_or(earliest_ + best) - earliest_;
        at >= 0 && at < total.numel() && (total[at] / total[best]).item() > 0.9) {
      best = at;
    }
    take.delay = earliest_ + best;
    return total[best].item() < 0;
  }

  void add_to(Response& response, bool with_own_delays) const {
    for (const Probe& probe : probes) {
      const int64_t delay = with_own_delays ? probe.delay.value_or(take.delay) : take.delay;
      response.add(take.dry.excerpt(probe.start, length_),
                   take.wet.excerpt(probe.start + delay, length_));
    }
  }

  void check_related() const {
    Response response;
    add_to(response, true);
    require(
        response.coherence() > 0.015,
        "{} (`data`) and {} (`input`) seem unrelated: at no delay does the one follow the other. "
        "Record the device while it plays that very file, without chorus, reverb or pitch shift",
        take.wet.name, take.dry.name);
  }

  void check_steady() const {
    std::vector<const Probe*> clear;
    for (const Probe& probe : probes) {
      if (probe.delay) clear.push_back(&probe);
    }
    // The median of three neighbours passes over a stray one.
    std::vector<std::pair<int64_t, int64_t>> course;
    for (size_t i = 2; i < clear.size(); ++i) {
      const auto at = [&](size_t j) {
        return std::pair(clear[j]->delay.value_or(0), clear[j]->start);
      };
      course.push_back(quantile(std::vector{at(i - 2), at(i - 1), at(i)}, 0.5));
    }
    if (course.empty()) return;
    auto [early, late] = std::ranges::minmax(course);
    if (late.second < early.second) std::swap(early, late);
    require(
        std::abs(late.first - early.first) < 3,
        "{} drifts against {}: its delay is {} samples at {:.1f} s, and {} at {:.1f} s. Play and "
        "record with one audio interface, so that both have one clock, and without dropouts",
        take.wet.name, take.dry.name, early.first, static_cast<double>(early.second) / rate_,
        late.first, static_cast<double>(late.second) / rate_);
  }

  /// Adds how much each band's level varies, in the dry and in the wet sound, where both are loud.
  void add_spreads(const Tensor& spreads) const {
    const int64_t lag = std::lround(static_cast<double>(take.delay) / level_hop);
    const int64_t first = std::max<int64_t>(-lag, 0);
    const int64_t end = std::min(dry_levels_.size(1), wet_levels_.size(1) - lag);
    if (end <= first) return;
    const Tensor both =
        stack({dry_levels_.slice(1, first, end), wet_levels_.slice(1, first + lag, end + lag)});
    const Tensor leads = amin(both - amax(both, 1, true), 0) > -5;
    const Tensor counted = leads.to(float32) * (mean(both, 0) > -9).to(float32);
    const Tensor means = sum(both * counted, 2, true) / sum(counted, 1, true).clamp(1);
    spreads.add_(sum((both - means).square() * counted, {1, 2}));
  }

  Take& take;
  std::vector<Probe> probes;

 private:
  /// Where, in so many samples from `first` on, a probe has the most in all bands.
  int64_t richest(int64_t first, int64_t count) const {
    const int64_t frames = length_ / level_hop;
    const Tensor sums =
        cumsum(sum(dry_levels_.slice(1, first / level_hop, (first + count) / level_hop), 0), 0);
    if (sums.numel() <= frames) return first;
    const Tensor windows = sums.slice(0, frames) - sums.slice(0, 0, -frames);
    return first + (static_cast<int64_t>(argmax(windows, 0).item()) * level_hop);
  }

  int rate_;
  Tensor dry_levels_;
  Tensor wet_levels_;
  int64_t length_ = 0;
  /// The delay of a probe's first score.
  int64_t earliest_ = 0;
};

/// Distortion evens levels out, and a filter leaves their changes as they are.
void check_direction(const std::vector<Search>& searches) {
  const Tensor spreads = zeros({2});
  for (const Search& search : searches) search.add_spreads(spreads);
  const Take& take = searches[0].take;
  const double ratio = std::sqrt(spreads[1].item() / (spreads[0].item() + 1e-9));
  require(
      ratio < 1.1,
      "the recordings seem swapped: {} (`input`) is more compressed than {} (`data`), but should "
      "be the dry sound. If they are right, as for an expander, add `delay` {}",
      take.dry.name, take.wet.name, take.delay);
}

/// The first lag at which an impulse response is well under way.
int64_t onset_of(const Tensor& impulse) {
  const int64_t middle = impulse.numel() / 2;
  const int64_t peak = (middle / 2) + loudest(impulse.narrow(0, middle / 2, middle));
  const double noise = mean(impulse.narrow(0, 0, middle / 4).square()).sqrt().item();
  const std::vector<float> sizes = abs(impulse).to_vector();
  const double threshold = std::max(0.2 * sizes[peak], 6 * noise);
  int64_t onset = peak - response_reach;
  while (onset < peak && sizes[onset] < threshold) ++onset;
  return onset - middle;
}

}  // namespace

int64_t align(Takes& takes, std::optional<int64_t> known) {
  std::vector<Search> searches;
  searches.reserve(takes.all.size());
  for (Take& take : takes.all) {
    for (const Recording* recording : {&take.dry, &take.wet}) {
      require(recording->size() >= least_probe, "{} has {} samples, but finding the delay takes {}",
              recording->name, recording->size(), least_probe);
    }
    searches.emplace_back(take, std::max<int64_t>(24 / std::ssize(takes.all), 6),
                          takes.sample_rate);
  }
  const auto clearest = [](const Search& s) {
    return std::ranges::max(s.probes, {}, &Probe::clarity);
  };
  Search& lead = *std::ranges::max_element(searches, {},
                                           [&](const Search& s) { return clearest(s).clarity(); });
  const Tensor scores = clearest(lead).scores;
  const Tensor shape =
      pad(scores, {response_reach, response_reach}).narrow(0, loudest(scores), 2 * response_reach);
  lead.match(shape, {});
  Response response;
  for (Search& search : searches) {
    const bool is_upside_down = search.match(shape, lead.take.delay);
    search.check_related();
    search.check_steady();
    if (is_upside_down && &search != &lead) {
      search.take.wet.samples.mul_(-1);
      takes.description.push_back(text("{}: turning it over, to match the polarity of {}",
                                       search.take.wet.name, lead.take.wet.name));
    }
    search.add_to(response, false);
  }

  // The onset is good to about two samples. A model can learn a delay, but cannot look ahead.
  const Tensor impulse = response.impulse();
  const int64_t onset = lead.take.delay + onset_of(impulse);
  const auto serves = [&](int64_t delay) { return onset - delay >= -2 && onset - delay <= 4; };
  int64_t delay = serves(0) ? 0 : onset - 2;
  if (known && serves(*known)) delay = *known;
  const int64_t shift = delay - lead.take.delay;
  for (Take& take : takes.all) take.delay += shift;
  check_direction(searches);
  if (impulse[loudest(impulse)].item() < 0)
    takes.description.emplace_back("the wet sound has inverted polarity, which the model keeps");
  return delay;
}

}  // namespace tapegrad::train
