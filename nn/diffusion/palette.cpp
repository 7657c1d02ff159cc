#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "core/check.h"
#include "nn/diffusion/picture.h"

namespace tapegrad::nn {
namespace {

constexpr size_t largest_palette = 1024;

uint32_t packed(const Colour& colour) {
  uint32_t bytes = 0;
  for (const float value : colour) bytes = (bytes << 8U) | std::lround(value * 255);
  return (bytes & 255U) == 0 ? 0 : bytes;
}

Colour unpacked(uint32_t bytes) {
  const auto at = [&](uint32_t shift) { return static_cast<float>((bytes >> shift) & 255U) / 255; };
  return {at(24), at(16), at(8), at(0)};
}

/// A colour of the palette, as one picture uses it.
struct Ink {
  Colour own = {};
  Colour mixed = {};
  double pixels = 0;
};

size_t nearest_ink(const std::vector<Ink>& inks, const Colour& colour,
                   const Ink* except = nullptr) {
  size_t best = 0;
  float least = std::numeric_limits<float>::infinity();
  for (size_t i = 0; i < inks.size(); ++i) {
    const float distance = squared_distance(inks[i].mixed, colour);
    if (distance < least && &inks[i] != except) std::tie(best, least) = std::pair(i, distance);
  }
  return best;
}

std::vector<Ink> used_inks(const std::vector<Colour>& colours, const Picture& picture) {
  std::vector<Ink> inks(colours.size());
  for (size_t i = 0; i < inks.size(); ++i) inks[i] = {colours[i], premultiplied(colours[i])};
  for (const Colour& pixel : picture.pixels) ++inks[nearest_ink(inks, pixel)].pixels;
  std::erase_if(inks, [](const Ink& ink) { return ink.pixels == 0; });
  return inks;
}

/// Gives up the inks that would be missed least, so that an eye's few bright pixels stay.
void thin_out(std::vector<Ink>& inks, size_t most) {
  while (inks.size() > most) {
    std::vector<std::tuple<double, size_t, size_t>> merges;
    for (size_t i = 0; i < inks.size(); ++i) {
      const size_t heir = nearest_ink(inks, inks[i].mixed, &inks[i]);
      merges.emplace_back(inks[i].pixels * squared_distance(inks[i].mixed, inks[heir].mixed), i,
                          heir);
    }
    std::ranges::sort(merges);
    merges.resize(std::max<size_t>((inks.size() - most) / 4, 1));
    std::set<size_t> heirs;
    for (const auto& [cost, i, heir] : merges) {
      if (heirs.contains(i) || inks[heir].pixels == 0) continue;
      inks[heir].pixels += std::exchange(inks[i].pixels, 0);
      heirs.insert(heir);
    }
    std::erase_if(inks, [](const Ink& ink) { return ink.pixels == 0; });
  }
}

}  // namespace

Palette::Palette(const std::vector<Picture>& pictures) {
  std::map<uint32_t, int64_t> counts;
  for (const Picture& picture : pictures) {
    for (const Colour& pixel : picture.pixels) ++counts[packed(pixel)];
  }
  std::array<int64_t, 256> with_alpha{};
  int64_t drawn = 0;
  for (const auto& [colour, count] : counts) {
    with_alpha.at(colour & 255U) += count;
    if (colour != 0) drawn += count;
  }
  // A stray alpha would attract every edge that a sample leaves a little faint.
  const int64_t usual = std::min(drawn / 100, *std::max_element(&with_alpha[1], with_alpha.end()));
  std::vector<std::pair<int64_t, uint32_t>> ranked;
  for (const auto& [colour, count] : counts) {
    if (colour == 0 || with_alpha.at(colour & 255U) >= usual) ranked.emplace_back(-count, colour);
  }
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), largest_palette));
  for (const auto& [rank, colour] : ranked) colours_.push_back(unpacked(colour));
}

Palette::Palette(const std::string& digits) {
  require(digits.size() % 8 == 0 && digits.size() <= 8 * largest_palette &&
              digits.find_first_not_of("0123456789abcdefABCDEF") == std::string::npos,
          "Pixels: the palette must be up to {} colours of 8 hexadecimal digits", largest_palette);
  for (size_t at = 0; at < digits.size(); at += 8) {
    colours_.push_back(unpacked(std::stoul(digits.substr(at, 8), nullptr, 16)));
  }
}

std::string Palette::digits() const {
  std::string all;
  for (const Colour& colour : colours_) all += text("{:08x}", packed(colour));
  return all;
}

Palette Palette::with(const Palette& other) const {
  Palette both("");
  std::set<uint32_t> seen;
  for (size_t i = 0; i < largest_palette; ++i) {
    for (const auto* colours : {&colours_, &other.colours_}) {
      if (i < colours->size() && seen.size() < largest_palette &&
          seen.insert(packed((*colours)[i])).second) {
        both.colours_.push_back((*colours)[i]);
      }
    }
  }
  return both;
}

void Palette::redraw(Picture& picture, int64_t most) const {
  std::vector<Ink> inks = used_inks(colours_, picture);
  if (most > 0 && std::ssize(inks) > most) {
    // So many colours are speckle, and like neighbours are drawn together first.
    const double surplus = 1 - (static_cast<double>(most) / static_cast<double>(inks.size()));
    calm(picture, 0.4 * surplus, 1);
    inks = used_inks(colours_, picture);
  }
  if (most > 0) thin_out(inks, most);
  for (Colour& pixel : picture.pixels) pixel = inks[nearest_ink(inks, pixel)].own;
}

int64_t count_colours(const Picture& picture) {
  std::set<uint32_t> colours;
  for (const Colour& pixel : picture.pixels) colours.insert(packed(pixel));
  return std::ssize(colours);
}

}  // namespace tapegrad::nn
