#include "train/tasks/effect/segments.h"

#include <algorithm>

#include "core/check.h"
#include "io/checksum.h"
#include "io/file.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::train {
namespace {

/// From the first sample above this share of the peak to the last.
std::pair<int64_t, int64_t> sounding(const Recording& recording, double share) {
  const std::span<const float> x = recording.samples.span<const float>();
  const double floor = share * recording.peak;
  const auto sounds = [&](float sample) { return std::abs(sample) > floor; };
  return {std::ranges::find_if(x, sounds) - x.begin(),
          x.rend() - std::find_if(x.rbegin(), x.rend(), sounds)};
}

}  // namespace

SpanSplit split_spans(const Takes& takes, std::optional<double> share) {
  std::vector<Span> whole;
  int64_t total = 0;
  for (size_t i = 0; const Take& take : takes.all) {
    const auto [dry_begin, dry_end] = sounding(take.dry, 1e-3);
    // An editor fills up with zeros where nothing was recorded. A tail teaches how the sound ends.
    const auto [wet_begin, wet_end] = sounding(take.wet, 0);
    const int64_t tail = takes.sample_rate / 4;
    whole.push_back({i++, std::max(dry_begin, wet_begin - take.delay),
                     std::min({dry_end + tail, take.dry.size(), wet_end - take.delay})});
    require(whole.back().size() > 0, "at a delay of {} samples, {} and {} have no sound in common",
            take.delay, take.dry.name, take.wet.name);
    total += whole.back().size();
  }
  const double held =
      share.value_or(std::min(0.1, 15.0 * takes.sample_rate / static_cast<double>(total)));
  if (held == 0) return {whole, {}};

  // The spans lie end to end, and the middle of each period is held out.
  const auto all_held = static_cast<int64_t>(std::ceil(held * static_cast<double>(total)));
  const int64_t count = std::max<int64_t>(2 * all_held / takes.sample_rate, 2);
  const int64_t period = std::max<int64_t>(total / count, 1);
  const int64_t opens = (period - std::max<int64_t>(all_held / count, 1)) / 2;
  const int64_t closes = period - opens;
  SpanSplit split;
  int64_t passed = 0;
  for (const Span& span : whole) {
    for (int64_t t = span.begin; t < span.end;) {
      const int64_t phase = (passed + closes) % period;
      const bool is_held = phase < closes - opens;
      const int64_t size = std::min((is_held ? closes - opens : period) - phase, span.end - t);
      (is_held ? split.held_out : split.training).push_back({span.take, t, t + size});
      t += size;
      passed += size;
    }
  }
  return split;
}

Segments::Segments(std::shared_ptr<const Takes> takes, std::vector<Span> spans,
                   const Options& options)
    : takes_(std::move(takes)), spans_(std::move(spans)), options_(options) {
  for (size_t i = 0; i < spans_.size(); ++i) {
    const Span& span = spans_[i];
    for (int64_t t = span.begin; t < span.end; t += options.samples) places_.emplace_back(i, t);
    samples_ += span.size();
    dry_energy_ += sum(dry(span).square()).item();
    wet_energy_ += sum(wet(span).square() * counted(span)).item();
  }
}

Tensor Segments::dry(const Span& span, int64_t lead) const {
  return takes_->all[span.take].dry.excerpt(span.begin - lead, lead + span.size());
}

Tensor Segments::wet(const Span& span) const {
  const Take& take = takes_->all[span.take];
  return take.wet.excerpt(span.begin + take.delay, span.size());
}

Tensor Segments::counted(const Span& span) const {
  return (abs(wet(span)) < takes_->all[span.take].wet.ceiling).to(float32);
}

Span Segments::part(int64_t index, int64_t shift) const {
  const auto& [i, place] = places_.at(index);
  const Span& span = spans_[i];
  const int64_t begin =
      shift == 0 ? place
                 : std::max(std::min(place + shift, span.end - options_.samples), span.begin);
  return {span.take, begin, std::min(begin + options_.samples, span.end)};
}

void Segments::read(int64_t index, Random& random, std::span<float> item) const {
  const auto& [context, samples, shifts] = options_;
  const Span own = part(index, shifts ? random.next().below(samples, 0) - (samples / 2) : 0);
  std::ranges::fill(item, 0);
  const auto put = [&](int64_t first, const Tensor& values) {
    std::ranges::copy(values.span<const float>(), item.begin() + first);
  };
  const int64_t row = context + samples;
  put(0, dry(own, context));
  put(row + context, wet(own));
  put((2 * row) + context, counted(own) * (static_cast<double>(size() * samples) / wet_energy_));
}

std::string Segments::fingerprint() const {
  io::Checksum checksum;
  for (const Span& span : spans_) {
    checksum.add(io::bytes_of("the dry sound", dry(span).array()));
    checksum.add(io::bytes_of("the wet sound", wet(span).array()));
  }
  return text("{:.1f} s of dry and wet sound at {} Hz, contents {:08x}", seconds(),
              takes_->sample_rate, checksum.value());
}

std::optional<uint64_t> Segments::content_hash(int64_t index) const {
  const Tensor sound = dry(part(index));
  if (amax(abs(sound)).item() == 0) return {};
  return std::hash<std::string_view>()(io::bytes_of("the dry sound", sound.array()));
}

std::string Segments::origin(int64_t index) const {
  const Span own = part(index);
  return text("{} at {:.2f} s", takes_->all[own.take].dry.name,
              static_cast<double>(own.begin) / takes_->sample_rate);
}

}  // namespace tapegrad::train
