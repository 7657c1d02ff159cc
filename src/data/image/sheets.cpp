#include <atomic>
#include <unordered_map>

#include "core/check.h"
#include "data/image/pixel_art.h"

namespace tapegrad::train {
namespace {

constexpr int64_t widest_gap = 8;

/// How cells lie along one side of a sheet.
struct Strips {
  int64_t cell = 0;
  int64_t margin = 0;
  int64_t gap = 0;

  int64_t count(int64_t length) const { return (length - margin + gap) / (cell + gap); }
  int64_t start(int64_t index) const { return margin + (index * (cell + gap)); }
  /// 0 if they fill the side, 1 if they do with a gap after the last, and else 2.
  int misfit(int64_t length) const {
    const int64_t end = start(count(length));
    if (end - gap + margin == length) return 0;
    return end == length ? 1 : 2;
  }
  bool covers(int64_t at, int64_t length) const {
    return at >= margin && at < start(count(length)) && (at - margin) % (cell + gap) < cell;
  }
};

struct Grid {
  Strips rows;
  Strips columns;

  /// Whether what lies outside the cells is of one colour.
  bool loses_nothing(const Mosaic& sheet) const {
    std::optional<uint32_t> background;
    for (int64_t i = 0; i < std::ssize(sheet.colours); ++i) {
      if (rows.covers(i / sheet.width, sheet.height) &&
          columns.covers(i % sheet.width, sheet.width))
        continue;
      if (background.value_or(sheet.colours[i]) != sheet.colours[i]) return false;
      background = sheet.colours[i];
    }
    return true;
  }

  /// Whether something drawn goes on from one cell into the next.
  bool cuts_figures(const Mosaic& sheet) const {
    const auto is_drawn = [&](int64_t i) { return sheet.colours[i] != sheet.colours[0]; };
    for (int64_t i = 0; rows.gap == 0 && i < std::ssize(sheet.colours); ++i) {
      const int64_t y = i / sheet.width;
      const int64_t x = i % sheet.width;
      if (!is_drawn(i)) continue;
      if (x > 0 && x % columns.cell == 0 && is_drawn(i - 1)) return true;
      if (y > 0 && y % rows.cell == 0 && is_drawn(i - sheet.width)) return true;
    }
    return false;
  }
};

/// Of the grids that lose nothing, the tightest that cuts no figure and fills the sheet, as far as
/// one does.
std::optional<Grid> find_grid(const Mosaic& sheet, const ImageSize& cell) {
  std::map<std::pair<bool, int>, Grid> by_faults;
  for (int64_t gap = 0; gap <= widest_gap; ++gap) {
    for (const int64_t margin : {int64_t{0}, gap, gap / 2}) {
      const Grid grid = {{cell.first, margin, gap}, {cell.second, margin, gap}};
      const auto& [rows, columns] = grid;
      if (rows.count(sheet.height) < 1 || columns.count(sheet.width) < 1) continue;
      if (!grid.loses_nothing(sheet)) continue;
      const int misfit = std::max(rows.misfit(sheet.height), columns.misfit(sheet.width));
      by_faults.emplace(std::pair(grid.cuts_figures(sheet), misfit), grid);
    }
  }
  return by_faults.empty() ? std::nullopt : std::optional(by_faults.begin()->second);
}

/// Clear, if any pixel is, and else the commonest colour.
uint32_t background_of(const Mosaic& sheet) {
  std::unordered_map<uint32_t, int64_t> counts;
  uint32_t commonest = sheet.colours[0];
  for (const uint32_t colour : sheet.colours) {
    if (colour == 0) return colour;
    if (const int64_t count = ++counts[colour]; count > counts[commonest]) commonest = colour;
  }
  return commonest;
}

bool is_all(uint32_t colour, const Mosaic& sheet, const ImageSize& corner, const ImageSize& cell) {
  const int64_t first = (corner.first * sheet.width) + corner.second;
  for (int64_t i = 0; i < cell.first * cell.second; ++i) {
    const int64_t at = first + (i / cell.second * sheet.width) + (i % cell.second);
    if (sheet.colours[at] != colour) return false;
  }
  return true;
}

}  // namespace

ImageSource cells_of(const ImageSource& sheets, const ImageSize& cell) {
  const std::string size = text("{}x{}", cell.second, cell.first);
  std::atomic<int64_t> all = 0;
  ImageSource cells = cut_up(sheets, cell, [&](int64_t index, const Array& pixels) {
    const Mosaic sheet(pixels);
    const std::optional<Grid> grid = find_grid(sheet, cell);
    if (!grid) {
      fail("{} is {}x{}, which cells of {} (`cell`) do not divide without losing part of it",
           sheets.origin(index), sheet.width, sheet.height, size);
    }
    const uint32_t background = background_of(sheet);
    std::vector<ImageSize> corners;
    for (int64_t row = 0; row < grid->rows.count(sheet.height); ++row) {
      for (int64_t column = 0; column < grid->columns.count(sheet.width); ++column, ++all) {
        const ImageSize corner = {grid->rows.start(row), grid->columns.start(column)};
        if (!is_all(background, sheet, corner, cell)) corners.push_back(corner);
      }
    }
    return corners;
  });
  require(cells.count > 0, "all {} cells of {} (`cell`) in {}{} are empty", all.load(), size,
          sheets.origin(0), sheets.count > 1 ? " and the other sheets" : "");
  cells.description.push_back(
      text("cutting them into {} cells of {}, and leaving out {} empty ones", cells.count, size,
           all - cells.count));
  return cells;
}

}  // namespace tapegrad::train
