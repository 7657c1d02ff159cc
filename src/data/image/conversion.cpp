#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "core/check.h"
#include "data/image/pixel_art.h"
#include "io/image/pixels.h"

namespace tapegrad::train {
namespace {

using Size = ImageSize;
/// How many images have each size.
using Sizes = std::map<Size, int64_t>;

constexpr int64_t small_area = int64_t{128} * 128;
constexpr double default_area = 64 * 64;

int64_t area(const Size& size) { return size.first * size.second; }
std::string to_text(const Size& size) { return text("{}x{}", size.second, size.first); }

Sizes sizes_of(const ImageSource& source) {
  Sizes sizes;
  for (const io::ImageHeader& header : source.headers) {
    sizes[{header.height, header.width}] += source.count / std::ssize(source.headers);
  }
  return sizes;
}

Size typical_size(const Sizes& sizes, int64_t count) {
  double log_height = 0;
  double log_width = 0;
  for (const auto& [size, times] : sizes) {
    if (2 * times > count && area(size) <= small_area) return size;
    const double share = static_cast<double>(times) / static_cast<double>(count);
    log_height += share * std::log(size.first);
    log_width += share * std::log(size.second);
  }
  const double side = std::sqrt(std::min(std::exp(log_height + log_width), default_area));
  const double stretch = std::clamp(std::exp((log_width - log_height) / 2), 0.25, 4.0);
  const auto eights = [](double length) {
    return 8 * std::max<int64_t>(std::llround(length / 8), 1);
  };
  return {eights(side / stretch), eights(side * stretch)};
}

/// The size of most images, or else one that holds nine in ten.
Size suitable_canvas(const Sizes& sizes, int64_t count) {
  std::vector<int64_t> heights;
  std::vector<int64_t> widths;
  for (const auto& [size, times] : sizes) {
    if (2 * times > count)
      return {std::min(size.first, largest_sprite), std::min(size.second, largest_sprite)};
    heights.insert(heights.end(), times, size.first);
    widths.insert(widths.end(), times, size.second);
  }
  std::ranges::sort(heights);
  std::ranges::sort(widths);
  return {std::min(heights[count * 9 / 10], largest_sprite),
          std::min(widths[count * 9 / 10], largest_sprite)};
}

template <class Predicate>
int64_t count_sizes(const Sizes& sizes, const Predicate& counts) {
  int64_t count = 0;
  for (const auto& [size, times] : sizes) count += counts(size) ? times : 0;
  return count;
}

std::string describe_sizes(const Sizes& sizes, const Size& target) {
  if (sizes.size() == 1 && sizes.contains(target)) return "keeping the size " + to_text(target);
  const auto [least, most] =
      std::ranges::minmax_element(sizes, {}, [](const auto& entry) { return area(entry.first); });
  const std::string from = sizes.size() == 1 ? to_text(least->first)
                                             : text("{} sizes ({} ... {})", sizes.size(),
                                                    to_text(least->first), to_text(most->first));
  const int64_t resized = count_sizes(sizes, [&](const Size& size) { return size != target; });
  const int64_t cropped = count_sizes(sizes, [&](const Size& size) {
    return size.first * target.second != size.second * target.first;
  });
  return text("resizing {} to {}{}: {} resized, {} cropped (`width and height`)", from,
              to_text(target), cropped > 0 ? ", cropped to the centre" : "", resized, cropped);
}

ImageConversion fit_pictures(const Sizes& sizes, int64_t count, const std::optional<Size>& wanted) {
  const Size size = wanted.value_or(typical_size(sizes, count));
  return {.height = size.first, .width = size.second, .description = {describe_sizes(sizes, size)}};
}

ImageConversion fit_pixel_art(const ImageSource& source, const Sizes& stored,
                              const std::optional<Size>& wanted) {
  ImageConversion result = {
      .pixel_art = true,
      .enlargements = find_enlargements(source),
      .description = {text("pixel art, which is never smoothed (`pixel_art`)")}};
  const auto reduced = [&] {
    Sizes sizes;
    for (const auto& [size, times] : stored) {
      const int64_t factor = result.enlargements.contains(size) ? result.enlargements[size] : 1;
      sizes[{size.first / factor, size.second / factor}] += times;
    }
    return sizes;
  };
  const Size target = wanted.value_or(suitable_canvas(reduced(), source.count));
  std::tie(result.height, result.width) = target;
  // What has the wanted size already would only have to be padded back to it.
  result.enlargements.erase(target);

  std::map<int64_t, int64_t> by_factor;
  for (const auto& [size, factor] : result.enlargements) by_factor[factor] += stored.at(size);
  for (const auto& [factor, times] : by_factor) {
    result.description.push_back(
        text("bringing back down {} that had been enlarged {} times", times, factor));
  }
  const Sizes sizes = reduced();
  const int64_t cropped = count_sizes(sizes, [&](const Size& size) {
    return size.first > target.first || size.second > target.second;
  });
  const int64_t changed = count_sizes(sizes, [&](const Size& size) { return size != target; });
  result.description.push_back(
      changed == 0 ? "keeping the size " + to_text(target)
                   : text("centring on {}: {} padded, {} cropped (`width and height`)",
                          to_text(target), changed - cropped, cropped));
  return result;
}

std::string describe_channels(const ImageSource& source, int64_t channels) {
  std::array<bool, 5> occurs{};
  for (const io::ImageHeader& header : source.headers) occurs[header.channels] = true;
  std::string others;
  for (int64_t kind = 1; kind <= 4; ++kind) {
    if (occurs[kind] && kind != channels)
      others += text("{}{}", others.empty() ? "" : ", ", io::channel_name(kind));
  }
  if (others.empty()) return text("keeping the channels: {}", io::channel_name(channels));
  const bool over_white = io::has_alpha(source.channels) && !io::has_alpha(channels);
  return text("converting {} to {}{} (`channels`)", others, io::channel_name(channels),
              over_white ? ", over white" : "");
}

}  // namespace

ImageSize suitable_size(const ImageSource& source) {
  return typical_size(sizes_of(source), source.count);
}

ImageConversion choose_conversion(const ImageSource& source, const ImageDatasetOptions& options) {
  const Sizes sizes = sizes_of(source);
  std::optional<Size> wanted;
  if (options.height > 0) wanted = {options.height, options.width};
  if (source.input) wanted = sizes.begin()->first;
  const bool pixel_art = options.pixel_art ? *options.pixel_art : looks_like_pixel_art(source);
  ImageConversion result =
      pixel_art ? fit_pixel_art(source, sizes, wanted) : fit_pictures(sizes, source.count, wanted);
  result.channels = options.channels > 0 ? options.channels : source.channels;
  result.changes_nothing = sizes.size() == 1 && sizes.contains({result.height, result.width}) &&
                           result.channels == source.channels;
  result.description.push_back(describe_channels(source, result.channels));
  std::ranges::copy(describe_sheets(source), std::back_inserter(result.description));
  return result;
}

Array converted(const ImageSource& source, const ImageConversion& conversion, int64_t index) {
  const Size size = {conversion.height, conversion.width};
  if (conversion.pixel_art) {
    const Array stored = io::with_channels(source.read(index, 0), conversion.channels);
    const auto found = conversion.enlargements.find({stored.size(0), stored.size(1)});
    return on_canvas(stored, found != conversion.enlargements.end() ? found->second : 1, size);
  }
  // With twice the pixels to start from, a JPEG's own scaling costs no quality.
  const Array stored = source.read(index, 2 * std::max(size.first, size.second));
  return io::with_channels(io::resize_to_cover(stored, size.first, size.second),
                           conversion.channels);
}

}  // namespace tapegrad::train
