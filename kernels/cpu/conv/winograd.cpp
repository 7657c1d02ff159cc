#include "kernels/cpu/conv/winograd.h"

#include "kernels/cpu/conv/winograd_points.h"
#include "kernels/cpu/gemm/gemm.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/sum.h"

// Each point's work is a product of two transformed factors, and a task takes some rows of one and
// some columns of the other. A factor that several tasks need is transformed first, for all of
// them. Otherwise a task transforms its own part, which then stays in its cache. So the larger
// factor is the one to cut: mostly the tiles, but on small planes the filters.

namespace tapegrad::kernels {
namespace {

/// The dimensions of the products.
struct Sizes {
  Sizes(const TileGrid& grid, const Array& filters)
      : tiles(grid.size()),
        points(grid.points()),
        inputs(grid.pieces() * filters.size(4)),
        outputs(filters.size(5)) {}

  bool has_few_tiles() const { return 2 * tiles <= std::min(inputs, outputs); }
  int64_t tile_cost() const { return points * inputs * outputs / 8; }

  /// As many tiles as fit the second-level cache, but enough to be worth a pass over the filters.
  int64_t block() const {
    constexpr int64_t floats = 120'000;
    const int64_t fitting = floats / (points * (inputs + outputs)) / gemm_row_multiple;
    return std::min(tiles, std::clamp<int64_t>(fitting, 2, 4) * gemm_row_multiple);
  }

  /// The tiles that a thread is likely to take after these.
  Range following(Range some) const { return {some.end, std::min(some.end + some.size(), tiles)}; }

  int64_t tiles;
  int64_t points;
  int64_t inputs;
  int64_t outputs;
};

/// The transforms would wait for memory while the products leave it idle, so each point's product
/// fetches a share of what they will need.
template <int64_t N>
struct Needed {
  std::span<const float> share(int64_t point, int64_t points) const {
    const std::span<const float> stretch = stretches[point % N];
    const size_t length = stretch.size() / (points / N);
    return point / N < points / N ? stretch.subspan(point / N * length, length) : stretch.last(0);
  }

  std::array<std::span<const float>, N> stretches;
};

/// A Transformer for each thread, which makes its own so that their memory lies apart.
class Team {
 public:
  Team(int threads, const WinogradInput& input, const TileGrid& grid, int64_t outputs)
      : input_(input),
        grid_(grid),
        outputs_(outputs),
        rows_(threads, input.norm != nullptr ? 6 * input.x.size(4) * input.x.size(1) : 0),
        members_(threads) {}

  int size() const { return static_cast<int>(members_.size()); }

  Transformer& operator[](int64_t thread) {
    std::optional<Transformer>& member = members_[thread];
    return member ? *member : member.emplace(input_, grid_, outputs_, rows_[thread]);
  }

  /// Calls visit(transformer, rows) on a share of `count` rows for each thread.
  template <class Visit>
  void share(int64_t count, const Visit& visit) {
    const int64_t shares = std::min<int64_t>(count, size());
    for_tasks(shares, size(), [&](int64_t part, int64_t thread) {
      visit((*this)[thread], part_of(count, shares, part));
    });
  }

 private:
  const WinogradInput& input_;
  const TileGrid& grid_;
  int64_t outputs_;
  Scratch rows_;
  std::vector<std::optional<Transformer>> members_;
};

/// Gives each task its columns of the transformed filters.
class FilterPoints {
 public:
  FilterPoints(const Array& filters, const Sizes& sizes, const Split& split, Team& team)
      : filters_(filters),
        rows_{0, sizes.inputs},
        is_shared_(split.row_parts() > 1),
        points_(is_shared_, team.size(), sizes.points, sizes.inputs,
                is_shared_ ? sizes.outputs : split.columns(0).size()),
        reordered_(is_shared_ || filters.stride(5) == 1 ? 0 : team.size(),
                   filters.numel() / sizes.outputs * split.columns(0).size()) {
    if (!is_shared_) return;
    const Array ordered = filters.stride(5) == 1 ? filters : contiguous(filters);
    team.share(sizes.inputs, [&](Transformer& transformer, Range rows) {
      transformer.from_filters(ordered, rows, points_[0].from(rows.begin, 0));
    });
  }

  Points of(const Split::Task& task, Transformer& transformer) const {
    if (is_shared_) return points_[0].from(0, task.columns.begin);
    Array own = filters_.narrow(5, task.columns.begin, task.columns.size());
    if (own.stride(5) != 1) {
      const Array ordered = reordered_.as_array(task.thread, own.shape());
      copy(own, ordered);
      own = ordered;
    }
    transformer.from_filters(own, rows_, points_[task.thread]);
    return points_[task.thread];
  }

 private:
  const Array& filters_;
  Range rows_;
  bool is_shared_;
  PointSets points_;
  Scratch reordered_;
};

}  // namespace

void winograd_conv(const WinogradInput& input, const Array& filters, const Array& bias,
                   const Array& residual, const Array& y) {
  const Array biases = !bias || bias.stride(1) == 1 ? bias : contiguous(bias);
  const TileGrid grid(input, y);
  const Sizes sizes(grid, filters);
  const int64_t lanes = vector_lanes();
  const Split split({.rows = sizes.tiles,
                     .enough_rows = 12,
                     .columns = sizes.outputs,
                     .column_unit = 2 * lanes,
                     .cost = sizes.tile_cost(),
                     .most_rows = sizes.has_few_tiles() ? sizes.tiles : sizes.block(),
                     .most_columns = sizes.has_few_tiles() ? 32 : sizes.outputs});
  Team team(split.threads(), input, grid, sizes.outputs);
  const FilterPoints filter_points(filters, sizes, split, team);

  const bool shares_inputs = split.column_parts() > 1;
  const PointSets shared(shares_inputs, 0, sizes.points, sizes.tiles, sizes.inputs);
  if (shares_inputs) {
    team.share(sizes.tiles, [&](Transformer& transformer, Range tiles) {
      transformer.from_inputs(tiles, shared[0].from(tiles.begin, 0));
    });
  }

  const int64_t width = round_up(split.columns(0).size(), lanes);
  const PointSets work(false, team.size(), sizes.points + 1, split.rows(0).size(),
                       shares_inputs ? width : std::max(sizes.inputs, width));
  split.each([&](const Split::Task& task) {
    Transformer& transformer = team[task.thread];
    const Range tiles = task.rows;
    const Points right = filter_points.of(task, transformer);
    // A point's results replace the inputs of the point before it, which are still in the cache.
    const Points room = work[task.thread];
    const Points results{room.at(0), width, room.point_stride};
    const Points left = shares_inputs
                            ? shared[0].from(tiles.begin, 0)
                            : Points{room.at(1), round_up(sizes.inputs, lanes), room.point_stride};
    if (!shares_inputs) transformer.from_inputs(tiles, left);
    const Needed<3> needed{{grid.memory(y, tiles), grid.memory(residual, tiles),
                            grid.memory(input.x, sizes.following(tiles))}};
    for (int64_t point = 0; point < sizes.points; ++point) {
      const int64_t next = (point + 1) % sizes.points;
      gemm(StridedFactor{left.at(point), left.row_stride},
           {.rows = tiles.size(),
            .columns = round_up(task.columns.size(), lanes),
            .depth = sizes.inputs,
            .b = right.at(point),
            .b_stride = right.row_stride,
            .c = results.at(point),
            .c_stride = results.row_stride,
            .upcoming = {right.memory(next, sizes.inputs),
                         shares_inputs ? left.memory(next, tiles.size())
                                       : needed.share(point, sizes.points)}});
    }
    transformer.to_outputs(results, tiles, task.columns, biases, residual, y);
  });
}

void winograd_weight_gradient(const WinogradInput& input, const Array& dy, const Array& dfilters) {
  const TileGrid grid(input, dy);
  const Sizes sizes(grid, dfilters);
  // Filters of its own to sum into cost a task about as much as a dozen tiles.
  const int64_t enough_tiles = std::max<int64_t>(64, sizes.inputs / 2);
  const Split split({.rows = sizes.tiles,
                     .enough_rows = enough_tiles,
                     .columns = sizes.inputs,
                     .column_unit = Split::row_unit,
                     .cost = sizes.tile_cost(),
                     .most_columns = sizes.has_few_tiles() ? gemm_row_multiple : sizes.inputs});
  Team team(split.threads(), input, grid, sizes.outputs);

  const bool shares_tiles = split.column_parts() > 1;
  const int64_t block = shares_tiles ? sizes.tiles : sizes.block();
  const PointSets sources(shares_tiles, team.size(), sizes.points, block, sizes.inputs);
  const PointSets incoming(shares_tiles, team.size(), sizes.points, block, sizes.outputs);
  if (shares_tiles) {
    team.share(sizes.tiles, [&](Transformer& transformer, Range tiles) {
      transformer.from_inputs(tiles, sources[0].from(tiles.begin, 0));
      transformer.from_outputs(tiles, dy, incoming[0].from(tiles.begin, 0));
    });
  }

  const bool in_place = split.row_parts() == 1 && dfilters.stride(5) == 1;
  Shape shape = dfilters.shape();
  shape[0] = split.row_parts();
  const Array partial = in_place ? dfilters : Array::empty(shape);
  const PointSets all_sums(false, team.size(), sizes.points, split.columns(0).size(),
                           sizes.outputs);
  split.each([&](const Split::Task& task) {
    Transformer& transformer = team[task.thread];
    const Points sums = all_sums[task.thread];
    for_blocks(task.rows, block, 1, [&](Range tiles) {
      const int64_t first = shares_tiles ? tiles.begin : 0;
      const Points left = sources[task.thread].from(first, task.columns.begin);
      const Points right = incoming[task.thread].from(first, 0);
      if (!shares_tiles) {
        transformer.from_inputs(tiles, left);
        transformer.from_outputs(tiles, dy, right);
      }
      const Range later = sizes.following(tiles);
      const Needed<2> needed{{grid.memory(input.x, later), grid.memory(dy, later)}};
      for (int64_t point = 0; point < sizes.points; ++point) {
        const int64_t next = (point + 1) % sizes.points;
        gemm(StridedFactor{left.at(point), 1, left.row_stride},
             {.rows = task.columns.size(),
              .columns = round_up(sizes.outputs, vector_lanes()),
              .depth = tiles.size(),
              .b = right.at(point),
              .b_stride = right.row_stride,
              .c = sums.at(point),
              .c_stride = sums.row_stride,
              .addend = tiles.begin > task.rows.begin ? sums.at(point) : nullptr,
              .upcoming = shares_tiles ? std::array{left.memory(next, tiles.size()),
                                                    right.memory(next, tiles.size())}
                                       : std::array{sums.memory(next, sizes.inputs),
                                                    needed.share(point, sizes.points)}});
      }
    });
    transformer.to_filters(sums, task.columns, partial.narrow(0, task.row_part, 1), in_place);
  });
  if (!in_place) sum_to(partial, {dfilters, true});
}

}  // namespace tapegrad::kernels
