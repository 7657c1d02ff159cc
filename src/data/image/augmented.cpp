#include <algorithm>
#include <array>
#include <utility>

#include "data/image/small_sets.h"
#include "tapegrad/autograd/ops/factories.h"

namespace tapegrad::train {
namespace {

struct Change {
  Change(const Shape& shape, double share, Random& random)
      : reach(std::max<int64_t>(std::min(shape[1], shape[2]) / 8, 1)) {
    const Draw draw = random.next();
    if (draw.uniform(0) >= share) return;
    mirrors = draw.below(2, 1) == 1;
    down = draw.below((2 * reach) + 1, 2) - reach;
    right = draw.below((2 * reach) + 1, 3) - reach;
    if (shape[0] >= 3) hue_thirds = draw.below(3, 4);
  }

  void apply(const Shape& shape, const float* plain, float* next) const {
    for (int64_t c = 0; c < shape[0]; ++c) {
      const int64_t plane = c < 3 && shape[0] >= 3 ? (c + hue_thirds) % 3 : c;
      for (int64_t y = 0; y < shape[1]; ++y) {
        const int64_t row = std::clamp<int64_t>(y - down, 0, shape[1] - 1);
        for (int64_t x = 0; x < shape[2]; ++x) {
          const int64_t column = std::clamp<int64_t>(x - right, 0, shape[2] - 1);
          *next++ = plain[(((plane * shape[1]) + row) * shape[2]) +
                          (mirrors ? shape[2] - 1 - column : column)];
        }
      }
    }
  }

  int64_t reach;
  bool mirrors = false;
  int64_t down = 0;
  int64_t right = 0;
  int64_t hue_thirds = 0;
};

}  // namespace

void Augmented::read(int64_t index, Random& random, std::span<float> item) const {
  const Shape shape = item_shape();
  const Change change(shape, share_, random);
  std::vector<float> plain(item.size());
  Selection::read(index, random, plain);
  change.apply(shape, plain.data(), item.data());
}

NamedTensors Augmented::extras(int64_t index, Random& random) const {
  const Change change(item_shape(), share_, random);
  NamedTensors extras = Selection::extras(index, random);
  if (extras.contains("input")) {
    const Tensor plain = std::exchange(extras["input"], empty_like(extras["input"]));
    change.apply(plain.shape(), plain.array().data<float>(), extras["input"].array().data<float>());
  }
  const auto reach = static_cast<double>(change.reach);
  // The first says that the picture moved at all, which a small move's own numbers hardly would.
  const std::array<double, 6> told = {change.down != 0 || change.right != 0 ? 1.0 : 0.0,
                                      static_cast<double>(change.down) / reach,
                                      static_cast<double>(change.right) / reach,
                                      change.mirrors ? 1.0 : 0.0,
                                      change.hue_thirds == 1 ? 1.0 : 0.0,
                                      change.hue_thirds == 2 ? 1.0 : 0.0};
  // Each has a fixed direction, so the model needs no weights for it.
  const Draw directions;
  std::vector<double> embedding(width_);
  for (size_t i = 0; i < told.size() * embedding.size(); ++i) {
    embedding[i / told.size()] += told.at(i % told.size()) * (directions.uniform(i) - 0.5) * 2;
  }
  extras["augmentation"] = tensor(embedding, {width_}).to(float32);
  return extras;
}

}  // namespace tapegrad::train
