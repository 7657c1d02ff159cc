#include "data/image/array_names.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <tuple>
#include <utility>

#include "core/check.h"
#include "data/find_files.h"
#include "io/file.h"

namespace tapegrad::train {
namespace {

using Keys = std::vector<std::string>;

/// In the order in which they serve for validation.
enum class ArraySplit : uint8_t { validation, test, train, none };

/// "X_train" is "x" of the training split, and "val/images" is "images" of the validation split.
struct ArrayName {
  ArraySplit split = ArraySplit::none;
  std::string rest = {};

  explicit ArrayName(std::string_view key) {
    std::string word;
    char separator = '_';
    for (size_t i = 0; i < key.size(); ++i) {
      const auto letter = static_cast<uint8_t>(key[i]);
      const bool separates = std::string_view("/_-. ").find(key[i]) != std::string_view::npos;
      const bool hump =
          i > 0 && std::isupper(letter) != 0 && std::islower(static_cast<uint8_t>(key[i - 1])) != 0;
      if (separates || hump) {
        add(std::exchange(word, ""), separator);
        separator = letter == '/' ? '/' : '_';
      }
      if (!separates) word += static_cast<char>(std::tolower(letter));
    }
    add(word, separator);
  }

  bool is_held_out() const { return split < ArraySplit::train; }
  bool operator==(const ArrayName&) const = default;

 private:
  void add(std::string word, char separator) {
    using enum ArraySplit;
    constexpr std::array<std::pair<std::string_view, ArraySplit>, 9> splits = {
        {{"train", train},
         {"training", train},
         {"val", validation},
         {"valid", validation},
         {"validation", validation},
         {"dev", validation},
         {"eval", validation},
         {"test", test},
         {"testing", test}}};
    for (const auto& [name, meaning] : splits) {
      // As in "xtrain".
      const bool joined =
          (word.starts_with('x') || word.starts_with('y')) && word.substr(1) == name;
      if (word != name && !joined) continue;
      split = meaning;
      word.resize(joined ? 1 : 0);
    }
    if (!word.empty()) rest += rest.empty() ? word : separator + word;
  }
};

/// The entries that may be images. One that cannot be read counts, lest another stand in for it.
Keys image_stacks(const io::ArrayFile& file) {
  const auto is_stack = [](const Shape& shape) {
    return (shape.size() == 3 || shape.size() == 4) && shape[0] > 0;
  };
  Keys keys;
  for (const auto& [key, array] : file.arrays) {
    if (is_stack(array->shape()) || key == "images") keys.push_back(key);
  }
  for (const auto& [key, entry] : file.unreadable) {
    const std::string rest = ArrayName(key).rest;
    if (is_stack(entry.shape) || rest == "images" || rest == "x") keys.push_back(key);
  }
  return keys;
}

std::string list_arrays(const io::ArrayFile& file) {
  constexpr int most_named = 8;
  std::string all;
  int count = 0;
  const auto add = [&](const std::string& key, const std::string& remark) {
    if (++count <= most_named)
      all += text(R"({}"{}" {})", count > 1 ? ", " : "", io::escaped(key), remark);
  };
  for (const auto& [key, array] : file.arrays) add(key, to_string(array->shape()));
  for (const auto& [key, entry] : file.unreadable) add(key, "(unreadable)");
  return count > most_named ? all + ", ..." : all;
}

/// The lower, the likelier that these are the images which are wanted.
auto unlikeliness(const std::string& key, bool held_out) {
  const ArrayName name(key);
  return std::tuple(name.is_held_out() != held_out, name.rest != "images", name.rest != "x",
                    name.split);
}

Keys candidates_for(const std::string& name, const io::ArrayFile& file, const std::string& asked) {
  Keys keys = image_stacks(file);
  if (!asked.empty()) {
    const ArrayName wanted(asked);
    std::erase_if(keys, [&](const std::string& key) {
      return wanted.split != ArraySplit::none || ArrayName(key).rest != wanted.rest;
    });
    require(!keys.empty(), R"({}: `key` "{}" is not among its arrays: {})", name,
            io::escaped(asked), list_arrays(file));
  }
  if (!keys.empty()) return keys;
  if (!file.unreadable.empty()) {
    fail("{}: has no array of images that can be read: {}", name,
         file.unreadable.begin()->second.reason);
  }
  require(!file.arrays.empty(), "{}: holds no arrays", name);
  require(file.arrays.size() == 1, "{}: has no array of images, with 3 or 4 dimensions, among {}",
          name, list_arrays(file));
  return {file.arrays.begin()->first};
}

}  // namespace

std::string images_key(const std::string& name, const io::ArrayFile& file, const std::string& asked,
                       bool held_out) {
  if (asked.starts_with('/')) return images_key(name, file, asked.substr(1), held_out);
  const bool exact =
      !asked.empty() && (file.arrays.contains(asked) || file.unreadable.contains(asked));
  const Keys keys = exact ? Keys{asked} : candidates_for(name, file, asked);
  const auto rank = [&](const std::string& key) { return unlikeliness(key, held_out); };
  const std::string& best = *std::ranges::min_element(keys, {}, rank);
  require(std::ranges::count(keys, rank(best), rank) == 1,
          "{}: it is ambiguous which array holds the images; choose with `key` among {}", name,
          list_arrays(file));
  const ArrayName chosen(best);
  require(
      exact || held_out || !chosen.is_held_out(),
      R"({}: "{}" only ever validates, and there is no training split; to train on it, name it with `key`)",
      name, io::escaped(best));
  if (held_out && !chosen.is_held_out() && has_held_out_array(file)) {
    warn(text(
        R"({}: `key` takes "{}", which is not held out; a key without its split serves for each)",
        name, io::escaped(best)));
  }
  return best;
}

bool has_held_out_array(const io::ArrayFile& file) {
  return std::ranges::any_of(image_stacks(file),
                             [](const std::string& key) { return ArrayName(key).is_held_out(); });
}

std::string labels_key(const io::ArrayFile& file, const std::string& images,
                       const std::string& asked) {
  if (asked.starts_with('/')) return labels_key(file, images, asked.substr(1));
  Keys keys;
  for (const auto& entry : file.arrays) keys.push_back(entry.first);
  for (const auto& entry : file.texts) keys.push_back(entry.first);
  for (const auto& entry : file.unreadable) keys.push_back(entry.first);
  std::erase(keys, images);
  if (std::ranges::count(keys, asked) > 0) return asked;

  const ArrayName own(images);
  // Labels without a split belong to the images only if there are no others.
  const ArraySplit otherwise = image_stacks(file).size() == 1 ? ArraySplit::none : own.split;
  for (const ArraySplit split : {own.split, otherwise}) {
    for (const std::string& usual : asked.empty() ? usual_labels(own.rest, "") : Keys{asked}) {
      ArrayName wanted(usual);
      if (wanted.split == ArraySplit::none) wanted.split = split;
      const auto found = std::ranges::find_if(
          keys, [&](const std::string& key) { return ArrayName(key) == wanted; });
      if (found != keys.end()) return *found;
    }
  }
  return "";
}

Keys usual_labels(const std::string& place, const std::string& ending) {
  const std::string stem = place.substr(0, place.size() - ending.size());
  const std::string folder = place.substr(0, place.rfind('/') + 1);
  // np.savez numbers the arrays that it is given without names.
  Keys places = {renamed(place, "images", "labels"), stem + "_labels" + ending,
                 renamed(place, "arr_0", "arr_1")};
  const std::string_view own = base_name(place);
  if (own.starts_with('x') || own.starts_with('X'))
    places.push_back(folder + "y" + std::string(own.substr(1)));
  if (stem.ends_with("_x")) places.push_back(renamed(place, "_x", "_y"));
  for (const char* name : {"labels", "label", "targets", "y"})
    places.push_back(folder + name + ending);
  std::erase(places, place);
  return places;
}

std::string renamed(std::string path, std::string_view from, std::string_view to) {
  const size_t at = path.rfind(from);
  const bool found = at != std::string::npos && path.find('/', at) == std::string::npos;
  return found ? path.replace(at, from.size(), to) : path;
}

}  // namespace tapegrad::train
