#pragma once

#include <map>
#include <set>

#include "core/check.h"
#include "data/find_files.h"

// Files pair by name. A Source has `names`, and `origin(i)` for messages.

namespace tapegrad::train {

/// For each file of `data` that has an input, its index and the input's. Extensions may differ, and
/// two single files are a pair whatever they are called.
template <class Source>
std::map<int64_t, int64_t> matches_by_name(const Source& data, const Source& input) {
  if (data.names.size() == 1 && input.names.size() == 1) return {{0, 0}};
  std::multimap<std::string, int64_t> by_name;
  for (int64_t i = 0; i < std::ssize(input.names); ++i) {
    by_name.emplace(io::normalized(input.names[i]), i);
    by_name.emplace(without_extension(io::normalized(input.names[i])), i);
  }
  std::map<int64_t, int64_t> found;
  for (int64_t i = 0; i < std::ssize(data.names); ++i) {
    const std::string name = io::normalized(data.names[i]);
    const auto [first, end] =
        by_name.equal_range(by_name.contains(name) ? name : without_extension(name));
    if (first == end) continue;
    if (std::next(first) != end) {
      fail("{} could pair with {} or with {}; rename one of them", data.origin(i),
           input.origin(first->second), input.origin(std::next(first)->second));
    }
    found[i] = first->second;
  }
  return found;
}

/// Warns of the files that are not `used`, which `other` lacks, and returns how many there are.
template <class Source>
int64_t name_unpaired(const Source& source, const std::vector<int64_t>& used,
                      const std::string& other, const char* kind) {
  constexpr int64_t most_named = 20;
  const std::set<int64_t> kept(used.begin(), used.end());
  int64_t count = 0;
  for (int64_t i = 0; i < std::ssize(source.names); ++i) {
    if (kept.contains(i) || ++count > most_named) continue;
    warn(text("skipping {}: {} has no {} of that name", source.origin(i), other, kind));
  }
  if (count > most_named) warn(text("and {} more that {} lacks", count - most_named, other));
  return count;
}

}  // namespace tapegrad::train
