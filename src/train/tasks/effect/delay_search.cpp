#include "train/tasks/effect/delay_search.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/check.h"
#include "core/quantile.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::train {
namespace {

/// The rough search hears means of so many samples, and tells delays apart by cells.
constexpr int64_t thinning = 16;
constexpr int64_t cell = 64 * thinning;

/// (blocks, size), with zeros at the end.
Tensor in_blocks(const Tensor& x, int64_t size) {
  return pad(x, {0, round_up(x.numel(), size) - x.numel()}).view({-1, size});
}

Tensor scaled(const Recording& recording, int64_t first, int64_t count) {
  return recording.excerpt(first, count) / recording.peak;
}

/// How well the scores have, at each place, the shape that `model` has around `centre`.
Tensor fit_of(const Tensor& model, int64_t centre, const Tensor& scores) {
  constexpr int64_t reach = DelaySearch::response_reach;
  return correlation(pad(model, {reach, reach}).narrow(0, centre, 2 * reach), scores, -reach,
                     scores.numel());
}

bool is_sharp(const Tensor& fit) { return prominence(fit, 16) > 1.5; }

}  // namespace

DelaySearch::DelaySearch(Take& take, int64_t most_probes, int rate) : take_(&take), rate_(rate) {
  const int64_t rough = rough_delay();
  const int64_t first = std::max<int64_t>(-rough, 0);
  const int64_t overlap =
      std::max<int64_t>(std::min(take.dry.size(), take.wet.size() - rough) - first, 1);
  length_ = std::clamp<int64_t>(overlap / 12, 4096, 32768);
  const int64_t reach = (4 * cell) + (overlap / 2000);
  earliest_ = rough - reach;
  total_ = zeros({2 * reach});
  const int64_t count = std::clamp<int64_t>(overlap / length_, 1, most_probes);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t start = richest(first + (overlap * i / count), overlap / count);
    // With a margin, since the ends of the two pieces would match each other.
    const Tensor wet =
        scaled(take.wet, start + earliest_ - (2 * cell), length_ + (2 * reach) + (4 * cell));
    const Tensor scores = correlation(flattened(scaled(take.dry, start, length_)), flattened(wet),
                                      2 * cell, 2 * reach);
    probes_.push_back({start, scores});
    // A held note scores high at many delays, and so counts for little.
    total_.add_(scores / (norm(scores) + 1e-9));
  }
  find_own_delays();
}

/// Compares each eighth of the dry sound with all of the wet.
int64_t DelaySearch::rough_delay() {
  const auto thinned = [](const Recording& recording) {
    const Tensor sound = mean(in_blocks(recording.samples, thinning), 1) / recording.peak;
    return sound - mean(sound);
  };
  const Tensor dry = thinned(take_->dry);
  const Tensor wet = thinned(take_->wet);
  const Tensor flat_dry = flattened(dry, 256);
  const Tensor flat_wet = flattened(wet, 256);
  const int64_t before = round_up(dry.numel(), cell / thinning);
  const int64_t zero = before * thinning / cell;
  const auto by_cell = [](const Tensor& x) { return amax(abs(in_blocks(x, cell / thinning)), 1); };
  const int64_t size = std::max<int64_t>(ceil_div(dry.numel(), 8), 2048);
  const Tensor all = zeros({before + wet.numel()});
  // A flattened sweep also matches its own harmonics, but not in its zero crossings.
  const Tensor plain = by_cell(correlation(sign(dry), sign(wet), -before, all.numel()));
  const Tensor plausible = (plain / ((0.6 * amax(plain)) + 1e-20)).clamp(0, 1).square();
  std::vector<Tensor> stretches;
  for (int64_t first = 0; first < dry.numel(); first += size) {
    const int64_t count = std::min(size, dry.numel() - first);
    const Tensor scores =
        pad(correlation(flat_dry.narrow(0, first, count), flat_wet, -count, count + wet.numel()),
            {before - first - count, first});
    stretches.push_back(by_cell(scores) * plausible);
    all.add_(scores);
  }

  // Drift smears the whole more than a stretch. In doubt, a short delay is the likelier.
  const auto clarity = [](const Tensor& cells) { return prominence(cells, 4); };
  const Tensor whole = by_cell(all) * plausible;
  const Tensor clearest = std::ranges::max(stretches, {}, clarity);
  const int64_t best = clarity(whole) < clear && clarity(clearest) >= 3
                           ? loudest(clearest)
                           : nearest_peak(whole, zero, 1 / clear);
  const auto mark = [&](const Tensor& cells, int64_t at) {
    return std::pair((&cells - stretches.data()) * size * thinning, (at - zero) * cell);
  };
  const auto near_best = [&](const Tensor& cells) {
    return amax(cells.slice(0, std::max<int64_t>(best - 4, 0), best + 5)).item();
  };
  for (const Tensor& cells : stretches) {
    if (clarity(cells) >= 2 && near_best(cells) < 0.3 * amax(cells).item())
      jump_ = {mark(*std::ranges::max_element(stretches, {}, near_best), best),
               mark(cells, loudest(cells))};
  }
  return (best - zero) * cell;
}

/// Where, in so many samples from `first` on, a probe has the most treble.
int64_t DelaySearch::richest(int64_t first, int64_t count) const {
  const int64_t blocks = length_ / cell;
  if (count / cell <= blocks) return first;
  const Tensor sound = scaled(take_->dry, first, (count / cell * cell) + 1);
  const Tensor energies =
      sum(in_blocks(sound.slice(0, 1) - sound.slice(0, 0, -1), cell).square(), 1);
  const Tensor sums = cumsum(log(1 + (1e6 * energies)), 0);
  return first + (loudest(sums.slice(0, blocks) - sums.slice(0, 0, -blocks)) * cell);
}

void DelaySearch::find_own_delays() {
  const auto clarity = [](const Probe& probe) { return prominence(probe.scores, response_reach); };
  const Tensor model = std::ranges::max(probes_, {}, clarity).scores;
  for (Probe& probe : probes_) {
    if (clarity(probe) < clear) continue;
    const Tensor fit = fit_of(model, loudest(model), probe.scores);
    const int64_t own = loudest(fit);
    if (is_sharp(fit) && std::abs(own - loudest(probe.scores)) < 64) probe.delay = earliest_ + own;
  }
}

void DelaySearch::settle() {
  take_->delay =
      earliest_ + (clarity() >= clear ? loudest(total_) : nearest_peak(total_, -earliest_, 0.8));
}

bool DelaySearch::follow(const DelaySearch& lead) {
  take_->delay = lead.take_->delay;
  if (clarity() < clear) return true;
  const Tensor fit = fit_of(lead.total_, take_->delay - lead.earliest_, total_);
  const int64_t usual = take_->delay - earliest_;
  const double at_usual = usual >= 0 && usual < fit.numel() ? fit[usual].item() : 0;
  const int64_t best = loudest(fit);
  if (at_usual > (is_sharp(fit) ? 0.9 : 0.5) * std::abs(fit[best].item())) return true;
  take_->delay = earliest_ + best;
  return fit[best].item() > 0;
}

void DelaySearch::check() const {
  Response response;
  for (const Probe& probe : probes_) {
    response.add(scaled(take_->dry, probe.start, length_),
                 scaled(take_->wet, probe.start + probe.delay.value_or(take_->delay), length_));
  }
  require(response.coherence() > (clarity() < clear ? 0.1 : 0.04),
          "{} (`data`) and {} (`input`) seem unrelated: at no steady delay does the one follow the "
          "other. Record the device while it plays that very file, without chorus, reverb or pitch "
          "shift. If they are right, give their `delay`",
          take_->wet.name, take_->dry.name);
  check_steady();
}

void DelaySearch::check_steady() const {
  using Mark = std::pair<int64_t, int64_t>;
  std::vector<Mark> marks;
  for (const Probe& probe : probes_) {
    if (probe.delay) marks.emplace_back(probe.start, *probe.delay);
  }
  // The median of three passes over a stray one.
  std::vector<Mark> course = jump_;
  for (size_t i = 1; i + 1 < marks.size() && jump_.empty(); ++i) {
    course.emplace_back(
        marks[i].first,
        quantile(std::vector{marks[i - 1].second, marks[i].second, marks[i + 1].second}, 0.5));
  }
  if (course.empty()) return;
  auto [early, late] = std::ranges::minmax(course, {}, &Mark::second);
  if (late < early) std::swap(early, late);
  require(
      std::abs(late.second - early.second) < 3,
      "{} drifts against {}: its delay is about {} samples at {:.1f} s, and {} at {:.1f} s. Play "
      "and record with one audio interface, so that both have one clock, and without dropouts. "
      "If they are right, give their `delay`",
      take_->wet.name, take_->dry.name, early.second, static_cast<double>(early.first) / rate_,
      late.second, static_cast<double>(late.first) / rate_);
}

void DelaySearch::add_to(Response& response, const Take& lead) const {
  for (const Probe& probe : probes_) {
    response.add(take_->dry.excerpt(probe.start, length_) / lead.dry.peak,
                 take_->wet.excerpt(probe.start + take_->delay, length_) / lead.wet.peak);
  }
}

}  // namespace tapegrad::train
