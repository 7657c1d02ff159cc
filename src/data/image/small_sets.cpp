#include "data/image/small_sets.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "core/parallel.h"
#include "io/file.h"
#include "io/image/pixels.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::train {
namespace {

/// Pictures as points, in a way under which some kind of near-duplicate lies close by.
class Likeness {
 public:
  explicit Likeness(const Tensor& thumbnails)
      : points_(thumbnails.flatten(1).contiguous()),
        mirrored_(flip(thumbnails, {-1}).flatten(1).contiguous()),
        lengths_(sum(square(points_), {1})) {}

  /// Those that are closer to picture `index` than `ratio` times its usual neighbour is.
  std::vector<int64_t> near(int64_t index, double ratio) const {
    const Tensor both = stack({points_[index], mirrored_[index]}, 1);
    const std::vector<float> squares =
        (lengths_ + lengths_[index] - (2 * amax(matmul(points_, both), {1}))).to_vector<float>();
    std::vector<float> ranked = squares;
    const auto usual = ranked.begin() + std::min<int64_t>(std::ssize(ranked) / 2, 50);
    std::ranges::nth_element(ranked, usual);
    const double limit = (ratio * ratio * *usual) + (1e-5 * lengths_[index].item());
    std::vector<int64_t> found;
    for (int64_t i = 0; i < std::ssize(squares); ++i) {
      if (squares[i] <= limit) found.push_back(i);
    }
    return found;
  }

 private:
  Tensor points_;
  Tensor mirrored_;
  Tensor lengths_;
};

/// The square roots of the shares of 64 coarse colours, as (N, 64, 1).
Tensor colour_counts(const Tensor& pictures) {
  const Tensor levels = floor((pictures + 1) * 1.999);
  Tensor bins = levels.select(1, 0);
  for (int64_t c = 1; c < pictures.size(1); ++c) bins = (bins * 4) + levels.select(1, c);
  const Tensor ones = ones_like(bins).flatten(1);
  const Tensor counts =
      scatter_add(zeros({pictures.size(0), 64}), 1, bins.flatten(1).to(int64), ones);
  return sqrt(counts / static_cast<double>(ones.size(1))).unsqueeze(-1);
}

/// By their look, for edits; by their edges, for recolourings; and by their colours, for the frames
/// of an animation.
std::vector<Likeness> likenesses(const Dataset& pictures) {
  std::array<std::vector<Tensor>, 3> parts;
  const int64_t at_once = std::max<int64_t>((1 << 20) / pictures.item_shape().numel(), 1);
  for (int64_t first = 0; first < pictures.size(); first += at_once) {
    const Tensor seen =
        over_grey(read_items(pictures, first, std::min(at_once, pictures.size() - first)));
    const Tensor small = interp2d(seen, {32, 32}, Interpolation::linear);
    const Tensor steps = abs(small - roll(small, {1}, {2})) + abs(small - roll(small, {1}, {3}));
    parts[0].push_back(downsample_avg_2x(small));
    parts[1].push_back(downsample_avg_2x(tanh(4 * mean(steps, {1}, true))));
    parts[2].push_back(colour_counts(seen));
  }
  return {Likeness(cat(parts[0])), Likeness(cat(parts[1])), Likeness(cat(parts[2]))};
}

/// A picture with its near-duplicates and theirs, or nothing if those are more than `most`.
std::vector<int64_t> family_of(int64_t index, const std::vector<Likeness>& likenesses, double ratio,
                               int64_t most) {
  std::vector<int64_t> family = {index};
  for (size_t next = 0; next < family.size(); ++next) {
    for (const Likeness& likeness : likenesses) {
      for (const int64_t other : likeness.near(family[next], ratio)) {
        if (std::ranges::count(family, other) == 0) family.push_back(other);
        if (std::ssize(family) > most) return {};
      }
    }
  }
  return family;
}

}  // namespace

Tensor read_items(const Dataset& data, int64_t first, int64_t count, int64_t stride) {
  Shape shape = data.item_shape();
  const int64_t length = shape.numel();
  shape.insert(0, count);
  const Array items = io::allocate("pictures", shape, float32);
  parallel_for(count, length, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      Random random;
      data.read(first + (i * stride), random,
                std::span(items.data<float>() + (i * length), length));
    }
  });
  return Tensor(items);
}

Tensor over_grey(const Tensor& pictures) {
  if (!io::has_alpha(pictures.size(1))) return pictures;
  const Pieces parts = pictures.split({pictures.size(1) - 1, 1}, 1);
  return parts[0] * ((parts[1] + 1) / 2);
}

std::vector<int64_t> choose_held_out(const Dataset& pictures, int64_t count) {
  if (count == 0) return {};
  const std::vector<Likeness> all = likenesses(pictures);
  std::map<int64_t, int64_t> thirds_left;
  for (int64_t i = 0; i < pictures.size(); ++i) ++thirds_left[pictures.label(i)];
  Random random;
  const std::vector<int64_t> order = randperm(pictures.size(), random).to_vector<int64_t>();

  std::set<int64_t> chosen;
  // Where everything resembles something else, only a stricter measure leaves families apart.
  for (const double ratio : {0.5, 0.25, 0.0}) {
    const size_t kinds = ratio > 0 ? all.size() : 1;
    const std::vector<Likeness> used(all.begin(), all.begin() + static_cast<int64_t>(kinds));
    for (int64_t i = 0; i < std::min(pictures.size(), 4 * std::max<int64_t>(count, 16)); ++i) {
      const int64_t room = std::min(count - std::ssize(chosen), std::max<int64_t>(count / 3, 3));
      if (room == 0 || chosen.contains(order[i])) continue;
      std::vector<int64_t> family = family_of(order[i], used, ratio, room);
      std::erase_if(family, [&](int64_t member) { return chosen.contains(member); });
      auto left = thirds_left;
      const auto fits = [&](int64_t member) { return (left[pictures.label(member)] -= 3) >= 0; };
      if (!std::ranges::all_of(family, fits)) continue;
      thirds_left = left;
      chosen.insert(family.begin(), family.end());
    }
    if (3 * std::ssize(chosen) >= 2 * count) break;
  }
  return {chosen.begin(), chosen.end()};
}

}  // namespace tapegrad::train
