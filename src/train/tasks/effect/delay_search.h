#pragma once

#include "train/tasks/effect/likeness.h"
#include "train/tasks/effect/takes.h"

namespace tapegrad::train {

/// The search for one take's delay. It compares probes of the dry sound with the wet, at each delay
/// near the one that all of both suggest.
class DelaySearch {
 public:
  /// How much of a device's response lies on either side of its peak.
  static constexpr int64_t response_reach = 256;
  /// A delay is certain if it has this prominence.
  static constexpr double clear = 1.8;

  DelaySearch(Take& take, int64_t most_probes, int rate);

  Take& take() const { return *take_; }
  double clarity() const { return prominence(total_, response_reach); }

  /// Takes the best delay or, where others are nearly as good, the shortest of those.
  void settle();
  /// Takes the delay, and says whether it has the polarity, at which its scores are like the
  /// lead's. That cancels the device's own phase. Unless this is clearly better, they are the
  /// lead's own.
  bool follow(const DelaySearch& lead);

  /// Fails if the recordings are unrelated or drift apart.
  void check() const;
  /// On the scale of the lead's recordings.
  void add_to(Response& response, const Take& lead) const;

 private:
  struct Probe {
    int64_t start;
    /// For each delay from `earliest_` on.
    Tensor scores;
    /// Its own, if that is certain to the sample.
    std::optional<int64_t> delay = {};
  };

  int64_t rough_delay();
  int64_t richest(int64_t first, int64_t count) const;
  void find_own_delays();
  void check_steady() const;

  Take* take_;
  int rate_;
  int64_t length_ = 0;
  int64_t earliest_ = 0;
  std::vector<Probe> probes_;
  Tensor total_;
  /// Pairs of a time and a delay, if some stretch has one that is far from the others'.
  std::vector<std::pair<int64_t, int64_t>> jump_;
};

}  // namespace tapegrad::train
