#pragma once

#include <functional>

#include "tapegrad/nn/containers.h"
#include "tapegrad/nn/conv.h"
#include "tapegrad/nn/linear.h"

namespace tapegrad::nn {

struct QuantizerOptions {
  int64_t codebook_size = 1024;
  int64_t codebook_dim = 8;
  /// How many steps a code may go unused before revive() moves it.
  int64_t patience = 20;
};

struct Quantized {
  /// (N, channels, frames). Its gradient goes straight through to the input.
  Tensor output;
  /// int64: (N, frames) from one codebook, and (N, codebooks, frames) from several.
  Tensor tokens;
  /// Draws the codes to the inputs, and with a quarter of the weight the inputs to the codes.
  Tensor loss;
};

/// Codes that are learnt, and moved when they fall idle. The record of which are used is in buffers
/// that the state dict leaves out.
class Codebook : public Module {
 public:
  explicit Codebook(const QuantizerOptions& options = {});

  /// The int64 tokens (N, frames) of the codes that are nearest to z (N, frames, codebook_dim). In
  /// training mode it notes what revive() needs.
  Tensor nearest(const Tensor& z, Random& random = default_random()) const;

  /// Call it after each optimiser step. It moves each code that has been idle for too long onto a
  /// random frame of that step, however the step's batch was split.
  void revive();
  /// Before revive(), joins the notes that several processes took of their parts of the batch.
  /// `stacked` stacks each process's copy of a tensor. Processes::average_gradients calls this.
  void pool_notes(const std::function<Tensor(const Tensor&)>& stacked);
  /// How many codes have been used since they were last revived, as a scalar.
  Tensor codes_in_use() const;

  Embedding& codebook;

 protected:
  /// The tokens of the highest scores (N, frames, codes).
  Tensor choose(const Tensor& scores, const Tensor& z, Random& random) const;

 private:
  Tensor& add_record(const char* name, const Shape& shape);
  void note(const Tensor& z, const Tensor& tokens, Random& random) const;

  int64_t patience_;
  Tensor& idle_steps_;
  Tensor& in_use_;
  // Of the step under way. Each code keeps the frame that has drawn the highest priority.
  Tensor& uses_;
  Tensor& candidates_;
  Tensor& priorities_;
};

/// Replaces each frame by the code that is nearest in angle, in a small space (Kumar et al. 2023).
class VectorQuantizer : public Codebook {
 public:
  explicit VectorQuantizer(int64_t channels, const QuantizerOptions& options = {});

  /// x is (N, channels, frames).
  Quantized operator()(const Tensor& x, Random& random = default_random()) const;
  /// The output that goes with tokens (N, frames).
  Tensor decode(const Tensor& tokens) const;

  Conv1d& project_in;
  Conv1d& project_out;
};

/// Quantisers in a row, each of which codes what those before it have left.
class ResidualQuantizer : public ModuleList<VectorQuantizer> {
 public:
  ResidualQuantizer(int64_t channels, int64_t codebooks, const QuantizerOptions& options = {});

  Quantized operator()(const Tensor& x, Random& random = default_random()) const;
  /// The tokens are (N, codebooks, frames), and may come from only the first codebooks.
  Tensor decode(const Tensor& tokens) const;

  void revive();
  Tensor codes_in_use() const;
};

}  // namespace tapegrad::nn
