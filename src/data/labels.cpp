#include "data/labels.h"

#include <algorithm>
#include <map>
#include <regex>

#include "core/check.h"
#include "data/find_files.h"
#include "io/file.h"

namespace tapegrad::train {
namespace {

using Names = std::vector<std::string>;

Names names_by_pattern(const Names& paths, const std::string& pattern) try {
  constexpr size_t longest_pattern = 1000;
  require(pattern.size() <= longest_pattern, "`label_pattern` has more than {} characters",
          longest_pattern);
  const std::regex expression(pattern);
  require(expression.mark_count() > 0,
          R"(`label_pattern` '{}' has no group; put the label in parentheses, as in '^(\d+)_')",
          io::escaped(pattern));
  Names names;
  for (const std::string& path : paths) {
    const std::string_view name = base_name(path);
    std::cmatch match;
    const bool found = std::regex_search(name.data(), name.data() + name.size(), match, expression);
    names.push_back(found ? match.str(1) : "");
  }
  return names;
} catch (const std::regex_error& error) {
  fail("`label_pattern` '{}' is not a regular expression: {}", io::escaped(pattern), error.what());
}

Names names_by_folder(const Names& paths) {
  // What the first and the last in order share, all share.
  const auto ends = std::ranges::minmax(paths);
  const std::string& first = ends.min;
  const size_t equal = std::ranges::mismatch(first, ends.max).in1 - first.begin();
  size_t start = first.substr(0, equal).rfind('/') + 1;
  const auto class_of = [&](const std::string& path) {
    const size_t end = path.find('/', start);
    return end == std::string::npos ? "" : path.substr(start, end - start);
  };
  // If all lie in one sub-folder, that is the only class.
  const auto has_none = [&](const std::string& path) { return class_of(path).empty(); };
  if (start > 0 && std::ranges::all_of(paths, has_none)) start = first.rfind('/', start - 2) + 1;
  Names names;
  for (const std::string& path : paths) names.push_back(class_of(path));
  return names;
}

struct NumbersFirst {
  static auto key(std::string_view name) {
    const bool number = name.find_first_not_of("0123456789") == std::string_view::npos;
    const auto digits = name.substr(std::min(name.find_first_not_of('0'), name.size()));
    return std::tuple(!number, number ? digits.size() : 0, number ? digits : name, name);
  }
  bool operator()(std::string_view a, std::string_view b) const { return key(a) < key(b); }
};

}  // namespace

Names class_names(const Names& paths, const std::string& pattern) {
  return pattern.empty() ? names_by_folder(paths) : names_by_pattern(paths, pattern);
}

Labels number_classes(const Names& names) {
  std::map<std::string_view, int64_t, NumbersFirst> numbers;
  for (const std::string& name : names) numbers[name] = 0;
  Labels labels;
  for (auto& [name, number] : numbers) {
    number = std::ssize(labels.classes);
    labels.classes.push_back(io::escaped(name));
  }
  for (const std::string& name : names) labels.values.push_back(numbers[name]);
  return labels;
}

void settle_classes(Labels& labels, const Names& classes, const std::string& path) {
  std::vector<bool> occurs(labels.classes.size());
  for (const int64_t value : labels.values) occurs[value] = true;
  Names settled = classes;
  std::map<std::string, int64_t> numbers;
  for (const std::string& name : classes) numbers.emplace(name, numbers.size());
  std::vector<int64_t> renumbered(occurs.size());
  for (size_t old = 0; old < occurs.size(); ++old) {
    if (!occurs[old]) continue;
    const auto [entry, is_new] = numbers.emplace(labels.classes[old], numbers.size());
    if (is_new && !classes.empty()) {
      fail(R"({}: has the class "{}", but the model has {})", io::escaped(path), entry->first,
           describe_classes(classes));
    }
    if (is_new) settled.push_back(entry->first);
    renumbered[old] = entry->second;
  }
  for (int64_t& value : labels.values) value = renumbered[value];
  labels.classes = std::move(settled);
}

std::string describe_classes(const Names& classes) {
  constexpr size_t most_named = 12;
  std::string line = text("{} class{}:", classes.size(), classes.size() == 1 ? "" : "es");
  for (size_t i = 0; i < std::min(classes.size(), most_named); ++i) {
    line += (i > 0 ? ", " : " ") + io::escaped(classes[i]);
  }
  return classes.size() > most_named ? line + ", ..." : line;
}

}  // namespace tapegrad::train
