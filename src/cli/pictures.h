#pragma once

#include "tapegrad/nn/diffusion/pipeline.h"

// The pictures that `sample` starts from.
namespace tapegrad::cli {

/// Converted as the model's data was, to the size that the options ask for.
Tensor load_picture(const Pipeline& pipeline, const std::string& path,
                    const SampleOptions& options);

/// A picture of which a part is drawn anew. The model works on it at the scale that it knows.
class MaskedPicture {
 public:
  MaskedPicture(const std::string& path, const std::string& mask_path);

  /// Sets `from` and `mask`.
  void set_up(const Pipeline& pipeline, SampleOptions& options);
  /// The file's own pixels, at its own size, with the drawn part of each sample in them.
  Tensor pasted(const Tensor& samples) const;

 private:
  Tensor resized(const Tensor& pictures, const Shape& size) const;

  std::string path_;
  Tensor mask_;
  bool is_pixel_art_ = false;
};

}  // namespace tapegrad::cli
