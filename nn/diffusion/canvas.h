#pragma once

#include "tapegrad/nn/diffusion/pipeline.h"

namespace tapegrad {

/// The size of the samples that some options ask for, and how a network gets over it. One that is
/// much larger than it was trained on, or that tiles, it sees through overlapping windows, whose
/// predictions are blended (Bar-Tal et al. 2023). A tile's windows wrap around its edges. A smaller
/// sample is the centre of a whole one, since a network would take all of it for a margin.
class Canvas {
 public:
  Canvas(const DiffusionModel& model, const SampleOptions& options);

  /// Of one sample, as in (channels, height, width), and the same as it is denoised.
  const Shape& shape() const { return shape_; }
  const Shape& padded_shape() const { return padded_; }
  /// If x (N, channels, ...) has a sample's size, repeats its edges up to the padded one.
  Tensor padded(const Tensor& x) const;
  /// Undoes that, in a view.
  Tensor cropped(Tensor x) const;

  using Network = std::function<Tensor(const Tensor& x, const NamedTensors& conditions)>;
  /// Conditions of x's size are seen through the same windows.
  Tensor predict(const Network& network, const Tensor& x, const NamedTensors& conditions) const {
    return blend(0, network, x, conditions);
  }

 private:
  /// The windows along one dimension.
  struct Windows {
    int dim = 0;
    int64_t length = 0;
    std::vector<int64_t> starts = {};
    /// Those of all windows add up to 1 at each place.
    std::vector<Tensor> weights = {};
  };

  void add_windows(int dim, int64_t length, std::vector<int64_t> starts, Device device);
  Tensor blend(size_t axis, const Network& network, const Tensor& x,
               const NamedTensors& conditions) const;

  Shape shape_;
  Shape padded_;
  /// Where the sample starts.
  Shape corner_ = Shape::filled(shape_.size(), 0);
  std::vector<Windows> axes_;
};

/// `count` of the samples that checked options ask for, from `offset` on, as the sampler leaves
/// them.
Tensor sample_batch(const DiffusionModel& model, const Canvas& canvas, const SampleOptions& job,
                    int64_t offset, int64_t count, const Progress& progress);

}  // namespace tapegrad
