#include "train/tasks/copies.h"

#include <algorithm>
#include <numeric>

#include "data/image/small_sets.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::train {
namespace {

Tensor unpadded_items(const Dataset& pictures, int64_t first, int64_t count,
                      const Tensor& samples) {
  return read_items(pictures, first, count)
      .narrow(2, 0, samples.size(2))
      .narrow(3, 0, samples.size(3));
}

}  // namespace

std::vector<Nearest> find_nearest(const Tensor& samples, const Dataset& pictures) {
  const Tensor seen = over_grey(samples);
  const Tensor made = cat({seen, flip(seen, {3})}).flatten(1);
  const Tensor lengths = sum(square(made), {1}, true);
  std::vector<Tensor> parts;
  const int64_t at_once = std::max<int64_t>((1 << 22) / made.size(1), 1);
  for (int64_t first = 0; first < pictures.size(); first += at_once) {
    const int64_t count = std::min(at_once, pictures.size() - first);
    const Tensor known = over_grey(unpadded_items(pictures, first, count, samples)).flatten(1);
    parts.push_back(lengths + sum(square(known), {1}) - (2 * matmul(made, known.transpose(0, 1))));
  }
  const Pieces sides = sqrt(cat(parts, 1).clamp(0)).chunk(2);
  const int64_t count = std::min<int64_t>(2 * pictures.size(), 51);
  const auto [distances, indices] = topk(cat({sides[0], sides[1]}, 1), count, 1, false);
  std::vector<Nearest> all;
  for (int64_t i = 0; i < samples.size(0); ++i) {
    const auto index = static_cast<int64_t>(indices[i][0].item());
    const double usual = mean(distances[i].narrow(0, 1, count - 1)).item();
    all.push_back({.index = index % pictures.size(),
                   .is_mirrored = index >= pictures.size(),
                   .ratio = usual > 0 ? distances[i][0].item() / usual : 0});
  }
  return all;
}

Tensor beside_nearest(const Tensor& samples, const std::vector<Nearest>& nearest,
                      const Dataset& pictures) {
  std::vector<int64_t> order(nearest.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(nearest[i].ratio, i); });
  std::vector<Tensor> pairs;
  for (const int64_t i : order) {
    const Tensor picture = unpadded_items(pictures, nearest[i].index, 1, samples)[0];
    pairs.insert(pairs.end(), {samples[i], nearest[i].is_mirrored ? flip(picture, {2}) : picture});
  }
  return stack(pairs);
}

}  // namespace tapegrad::train
