#pragma once

#include <cmath>
#include <memory>

#include "train/tasks/effect/takes.h"

namespace tapegrad::train {

/// Times [begin, end) of a take's dry sound.
struct Span {
  int64_t size() const { return end - begin; }

  size_t take;
  int64_t begin;
  int64_t end;
};

struct SpanSplit {
  std::vector<Span> training;
  std::vector<Span> held_out;
};

/// What both recordings have, without the silence around it. The share that is held out comes in
/// short spans from all over. By default it is a tenth, and at most 15 s.
SpanSplit split_spans(const Takes& takes, std::optional<double> share);

/// Items (3, context + samples) of the dry sound, the wet sound and the weight of each sample's
/// error. The weights make the mean of the squared errors an error-to-signal ratio.
class Segments : public Dataset {
 public:
  struct Options {
    int64_t context = 0;
    int64_t samples = 0;
    /// Whether an item starts anywhere near its place.
    bool shifts = false;
  };

  Segments(std::shared_ptr<const Takes> takes, std::vector<Span> spans, const Options& options);

  int64_t size() const override { return std::ssize(places_); }
  Shape item_shape() const override { return {3, options_.context + options_.samples}; }
  void read(int64_t index, Random& random, std::span<float> item) const override;
  std::vector<std::string> describe() const override { return takes_->description; }
  std::string fingerprint() const override;
  int64_t skipped() const override { return takes_->skipped; }
  std::optional<uint64_t> content_hash(int64_t index) const override;
  std::string origin(int64_t index) const override;

  const std::vector<Span>& spans() const { return spans_; }
  /// With so many samples before the span.
  Tensor dry(const Span& span, int64_t lead = 0) const;
  Tensor wet(const Span& span) const;
  /// 0 where the wet sound is clipped, and otherwise 1.
  Tensor counted(const Span& span) const;

  double seconds() const { return static_cast<double>(samples_) / takes_->sample_rate; }
  double dry_level() const { return std::sqrt(dry_energy_ / static_cast<double>(samples_)); }
  double wet_level() const { return std::sqrt(wet_energy_ / static_cast<double>(samples_)); }

 private:
  Span part(int64_t index, int64_t shift = 0) const;

  std::shared_ptr<const Takes> takes_;
  std::vector<Span> spans_;
  Options options_;
  /// Each item's span, and its first time.
  std::vector<std::pair<size_t, int64_t>> places_;
  int64_t samples_ = 0;
  double dry_energy_ = 0;
  double wet_energy_ = 0;
};

}  // namespace tapegrad::train
