#pragma once

#include <memory>

#include "tapegrad/nn/models/effect_networks.h"

namespace tapegrad {

/// Plays mono sound through a model of the task "effect", as the sound comes and with no delay. It
/// has its own copy of the weights, and runs on the calling thread of the CPU. Use one for each
/// channel.
class Effect {
 public:
  /// Reads a run, an export or a .nam file.
  static Effect load(const std::string& path) { return Effect(SavedModel::load(path)); }
  explicit Effect(const SavedModel& model);
  explicit Effect(const nn::EffectNetwork& network);
  Effect(Effect&&) noexcept;
  Effect& operator=(Effect&&) noexcept;
  ~Effect();

  /// At any other rate, it is not the sound that it has learnt.
  int sample_rate() const { return sample_rate_; }

  // These suit an audio thread: they never allocate, lock or call the system.

  /// Takes the next `count` samples. `out` may be `in`. How the sound is cut into blocks changes no
  /// bit of the result. A sample that is not finite counts as 0. An Effect that was moved from
  /// gives silence.
  void process(const float* in, float* out, int64_t count) noexcept;
  /// Goes back to how it started, which is as after a long silence.
  void reset() noexcept;

 private:
  struct Streams;

  int sample_rate_;
  std::unique_ptr<Streams> streams_;
};

}  // namespace tapegrad
