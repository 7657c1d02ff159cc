#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "core/check.h"
#include "data/image/image_source.h"
#include "io/image/pixels.h"

namespace tapegrad::train {
namespace {

/// Height and width.
using Size = std::pair<int64_t, int64_t>;

constexpr int64_t small_area = int64_t{128} * 128;
constexpr double default_area = 64 * 64;

int64_t area(const Size& size) { return size.first * size.second; }
std::string to_text(const Size& size) { return text("{}x{}", size.second, size.first); }

/// The size of most images, if that is small. Otherwise their typical shape, in multiples of 8.
Size suitable_size(const std::map<Size, int64_t>& sizes, int64_t count) {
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

std::string describe_sizes(const std::map<Size, int64_t>& sizes, const Size& target) {
  if (sizes.size() == 1 && sizes.contains(target)) return "keeping the size " + to_text(target);
  const auto [least, most] =
      std::ranges::minmax_element(sizes, {}, [](const auto& entry) { return area(entry.first); });
  const std::string from = sizes.size() == 1 ? to_text(least->first)
                                             : text("{} sizes ({} ... {})", sizes.size(),
                                                    to_text(least->first), to_text(most->first));
  const bool crops = std::ranges::any_of(sizes, [&](const auto& entry) {
    return entry.first.first * target.second != entry.first.second * target.first;
  });
  return text("resizing {} to {}{} (`width and height`)", from, to_text(target),
              crops ? ", cropped to the centre" : "");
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

ImageConversion choose_conversion(const ImageSource& source, const ImageDatasetOptions& options) {
  std::map<Size, int64_t> sizes;
  for (const io::ImageHeader& header : source.headers) ++sizes[{header.height, header.width}];
  const Size size = options.height > 0 ? Size(options.height, options.width)
                                       : suitable_size(sizes, std::ssize(source.headers));
  const int64_t channels = options.channels > 0 ? options.channels : source.channels;
  return {
      .height = size.first,
      .width = size.second,
      .channels = channels,
      .changes_nothing = sizes.size() == 1 && sizes.contains(size) && channels == source.channels,
      .description = {describe_sizes(sizes, size), describe_channels(source, channels)}};
}

}  // namespace tapegrad::train
