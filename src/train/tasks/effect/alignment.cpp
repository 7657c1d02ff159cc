#include "train/tasks/effect/alignment.h"

#include <algorithm>

#include "core/check.h"
#include "tapegrad/autograd/ops.h"
#include "train/tasks/effect/delay_search.h"

namespace tapegrad::train {
namespace {

/// The lags at which an impulse response gets under way, and is largest.
std::pair<int64_t, int64_t> onset_and_peak(const Tensor& impulse) {
  constexpr int64_t reach = DelaySearch::response_reach / 2;
  constexpr int64_t widest_gap = 4;
  const int64_t middle = impulse.numel() / 2;
  const std::vector<float> sizes = abs(impulse).to_vector();
  const double noise =
      4.5 * sqrt(mean(impulse.narrow(0, middle - (3 * reach), 2 * reach).square())).item();
  const int64_t largest = middle - reach + loudest(impulse.narrow(0, middle - reach, 2 * reach));
  const int64_t peak = sizes[largest] > noise ? largest : middle;
  int64_t onset = peak;
  for (int64_t t = peak; t >= std::max(onset - widest_gap, peak - reach); --t) {
    if (sizes[t] > std::max(0.2 * sizes[peak], noise)) onset = t;
  }
  return {onset - middle, peak - middle};
}

/// Gives all takes the lead's polarity, and delays that put their responses where its own is.
/// Returns for each why it cannot be learnt from, or nothing.
std::vector<std::string> line_up(std::vector<DelaySearch>& searches, DelaySearch& lead,
                                 std::vector<std::string>& description) {
  lead.settle();
  bool differ = false;
  for (DelaySearch& search : searches) {
    if (&search == &lead) continue;
    if (!search.follow(lead)) {
      search.take().wet.samples.mul_(-1);
      description.push_back(text("{}: turning it over, to match the polarity of {}",
                                 search.take().wet.name, lead.take().wet.name));
    }
    differ |= std::abs(search.take().delay - lead.take().delay) > 2;
  }
  std::vector<std::string> faults(searches.size());
  for (size_t i = 0; i < searches.size(); ++i) {
    try {
      searches[i].check();
      require(!differ || searches[i].clarity() >= DelaySearch::clear,
              "{} fits at several delays, and the other pairs do not share one",
              searches[i].take().wet.name);
    } catch (const Error& error) {
      faults[i] = error.what();
    }
  }
  return faults;
}

}  // namespace

int64_t align(Takes& takes, std::optional<int64_t> known) {
  std::vector<DelaySearch> searches;
  searches.reserve(takes.all.size());
  for (Take& take : takes.all)
    searches.emplace_back(take, std::max<int64_t>(32 / std::ssize(takes.all), 6),
                          takes.sample_rate);
  DelaySearch& lead = *std::ranges::max_element(searches, {}, &DelaySearch::clarity);
  const Take& first = lead.take();
  const std::vector<std::string> faults = line_up(searches, lead, takes.description);
  takes.admit(faults);

  // A few takes say enough of the device.
  Response response;
  for (size_t i = 0, taken = 0; i < searches.size(); ++i) {
    if (faults[i].empty() && (++taken <= 16 || &searches[i] == &lead))
      searches[i].add_to(response, first);
  }
  // A model can learn a delay, but cannot look ahead. Distortion may bring the onset a little
  // early.
  const Tensor impulse = response.impulse();
  const auto lags = onset_and_peak(impulse);
  const int64_t onset = first.delay + lags.first;
  const int64_t peak = first.delay + lags.second;
  const auto serves = [&](int64_t delay) {
    return peak >= delay && std::abs(onset + 1 - delay) <= 5;
  };
  int64_t delay = serves(0) ? 0 : std::min(onset - 1, peak - 2);
  if (known && serves(*known)) delay = *known;
  const bool is_guess = lead.clarity() < DelaySearch::clear;
  require(is_guess || response.expansion() < 1.1,
          "the recordings seem swapped: {} (`input`) is more compressed than {} (`data`), "
          "but should be the dry sound. If they are right, add `delay` {}",
          first.dry.name, first.wet.name, delay);

  if (is_guess) {
    warn(text(
        "{} is so regular that several delays fit it, and {} is a guess. Give the right `delay`, "
        "or record something with more attack",
        first.dry.name, delay));
  } else if (impulse[(impulse.numel() / 2) + lags.second].item() < 0) {
    takes.description.emplace_back("the wet sound has inverted polarity, which the model keeps");
  }
  const int64_t shift = delay - first.delay;
  std::vector<Take> kept;
  for (size_t i = 0; i < faults.size(); ++i) {
    takes.all[i].delay += shift;
    if (faults[i].empty()) kept.push_back(takes.all[i]);
  }
  takes.all = kept;
  return delay;
}

}  // namespace tapegrad::train
