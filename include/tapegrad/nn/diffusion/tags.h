#pragma once

#include <map>
#include <string>
#include <vector>

#include "tapegrad/nn/diffusion/diffusion_model.h"
#include "tapegrad/nn/linear.h"

namespace tapegrad::nn {

/// The tags that a model knows. A caption is tags between commas, whose case, spacing and order do
/// not matter. A tag of several words also stands for each of them, so sentences serve as well.
class Vocabulary {
 public:
  explicit Vocabulary(std::vector<std::string> tags = {});

  /// These tags, and after them the new ones in `captions`, the commonest first.
  Vocabulary with(const std::vector<std::string>& captions) const;

  const std::vector<std::string>& tags() const { return tags_; }
  /// A row with a 1 for each known tag of the caption.
  Tensor marks(const std::string& caption) const;
  /// Fails if a prompt has an unknown tag, and suggests the nearest.
  void check(const std::string& prompt) const;

 private:
  std::vector<std::string> tags_;
  std::map<std::string, size_t> indices_;
};

/// Tells the network what a picture shows, as its "embedding". It takes the input "tags", which
/// holds a Vocabulary's marks, or else the prompt. A new one has no effect until it is trained.
class Tags : public Conditioner {
 public:
  /// `width` is the network's embedding_width().
  Tags(const Vocabulary& vocabulary, int64_t width);
  explicit Tags(const Json& config);

  NamedTensors encode(const NamedTensors& inputs) const override;
  NamedTensors blank(const NamedTensors& conditions) const override;
  NamedTensors inputs(const SampleOptions& options, int64_t first, int64_t count) const override;
  bool takes_prompt() const override { return true; }

  const Vocabulary& vocabulary() const { return vocabulary_; }

 private:
  Vocabulary vocabulary_;
  const Linear& table_;
};

}  // namespace tapegrad::nn
