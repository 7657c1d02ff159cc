#include "train/tasks/effect/takes.h"

#include <algorithm>
#include <cmath>

#include "data/pairing.h"
#include "io/audio/audio.h"
#include "io/audio/samples.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::train {
namespace {

struct ClipFiles {
  ClipFiles(const std::string& path, Split split) : files(path, Media::audio, {}, split) {
    for (int64_t i = 0; i < files.size(); ++i) names.push_back(files[i].name);
  }

  std::string origin(int64_t i) const { return io::escaped(files.path(i)); }

  DataFiles files;
  std::vector<std::string> names;
};

/// The loudest channel, if each other is dead or only repeats it.
int64_t live_channel(const std::string& name, const Tensor& channels) {
  const Tensor varying = channels - mean(channels, 1, true);
  const std::vector<float> levels = norm(varying, 1).to_vector();
  const int64_t live = std::ranges::max_element(levels) - levels.begin();
  for (int64_t other = 0; other < std::ssize(levels); ++other) {
    if (other == live || levels[other] <= 0.03 * levels[live]) continue;
    const double likeness =
        std::abs(sum(varying[live] * varying[other]).item()) / levels[live] / levels[other];
    require(likeness > 0.999,
            "{} has different sound in its channels {} and {}, but an effect is mono; save the one "
            "to learn as a file of its own",
            name, std::min(live, other) + 1, std::max(live, other) + 1);
  }
  return live;
}

/// Samples that stay at the peak, three or more in a row.
struct FlatTops {
  explicit FlatTops(const Recording& recording) {
    const std::span<const float> x = recording.samples.span<const float>();
    // Full scale is a step further on the negative side.
    level = static_cast<float>(recording.peak) * (1 - 4e-5F);
    for (int64_t t = 1, run = 1; t < std::ssize(x); ++t) {
      run = x[t] == x[t - 1] && std::abs(x[t]) >= level ? run + 1 : 1;
      if (run == 3 && count == 0) first = t;
      count += run == 3 ? 3 : static_cast<int>(run > 3);
    }
  }

  bool are_at_full_scale() const { return count > 0 && level > 0.98 && level <= 1; }

  float level;
  int64_t count = 0;
  int64_t first = 0;
};

void check_clipping(Take& take, int rate) {
  const auto extent = [&](const Recording& recording, const FlatTops& tops) {
    return text("{} is clipped, in {} samples from {:.2f} s on", recording.name, tops.count,
                static_cast<double>(tops.first) / rate);
  };
  if (const FlatTops tops(take.dry); tops.are_at_full_scale())
    warn(extent(take.dry, tops) + ". That does no harm if the device heard this very file");
  const FlatTops tops(take.wet);
  const bool are_many = tops.count * 200 > take.wet.size();
  if (!tops.are_at_full_scale()) {
    if (are_many)
      warn(extent(take.wet, tops) + ", below full scale. The model will clip there too");
    return;
  }
  require(!are_many,
          "{}, so the device's peaks are lost; record it at a lower level. If the device itself "
          "clips so, turn the file down by 1 dB",
          extent(take.wet, tops));
  warn(extent(take.wet, tops) + ". Those are left out; a lower recording level would keep them");
  take.wet.ceiling = tops.level;
}

std::string fault_of(const Take& take) {
  constexpr int64_t least = 4096;
  for (const Recording* own : {&take.dry, &take.wet}) {
    if (own->peak == 0) return text("{} is silent", own->name);
    if (own->size() < least)
      return text("{} has {} samples, but a recording needs {}", own->name, own->size(), least);
  }
  return "";
}

}  // namespace

Tensor Recording::excerpt(int64_t first, int64_t count) const {
  Tensor piece = zeros({count});
  const int64_t begin = std::max<int64_t>(first, 0);
  const int64_t end = std::min(first + count, size());
  if (begin < end) piece.slice(0, begin - first, end - first).copy_(samples.slice(0, begin, end));
  return piece;
}

Takes::Takes(const std::string& dry, const std::string& wet, Split split) {
  const ClipFiles inputs(dry, split);
  const ClipFiles results(wet, split);
  description = results.files.describe();
  std::string first_name;
  const auto read = [&](const ClipFiles& files, int64_t i) {
    const std::string name = files.origin(i);
    const auto [samples, rate] = io::read_audio(files.files.path(i));
    if (first_name.empty()) std::tie(first_name, sample_rate) = std::pair(name, rate);
    require(
        rate == sample_rate,
        "{} has a sample rate of {} Hz and {} of {} Hz, but all must have the same; export them "
        "from one session, at the rate that it was recorded at",
        first_name, sample_rate, name, rate);
    const int64_t live = live_channel(name, Tensor(samples));
    if (samples.size(0) > 1 && all.empty())
      description.push_back(text("{}: taking channel {} of {}", name, live + 1, samples.size(0)));
    const Tensor own = Tensor(samples)[live].clone();
    return Recording{name, own, io::peak(own.unsqueeze(0).array()), INFINITY};
  };

  std::vector<std::string> faults;
  std::vector<int64_t> used_results;
  std::vector<int64_t> used_inputs;
  for (const auto& [result, input] : matches_by_name(results, inputs)) {
    Take take = {read(inputs, input), read(results, result)};
    if (faults.emplace_back(fault_of(take)).empty()) {
      check_clipping(take, sample_rate);
      all.push_back(take);
    }
    used_results.push_back(result);
    used_inputs.push_back(input);
  }
  require(!faults.empty(),
          "recordings pair by name, but `data` and `input` share none: they start with {} and {}",
          results.origin(0), inputs.origin(0));
  skipped = inputs.files.skipped() + results.files.skipped();
  skipped += name_unpaired(results, used_results, spelled("input"), "recording");
  skipped += name_unpaired(inputs, used_inputs, spelled("data"), "recording");
  admit(faults);
}

void Takes::admit(const std::vector<std::string>& faults) {
  const auto good = std::ranges::count(faults, "");
  for (const std::string& fault : faults) {
    if (fault.empty()) continue;
    if (2 * good <= std::ssize(faults)) throw Error(fault);
    warn("skipping a pair: " + fault);
    skipped += 2;
  }
}

}  // namespace tapegrad::train
