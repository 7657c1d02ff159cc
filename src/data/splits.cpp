#include "data/splits.h"

#include <algorithm>
#include <regex>

#include "core/check.h"
#include "io/file.h"

namespace tapegrad::train {
namespace {

enum class SplitKind : uint8_t { other, training, validation, test };

/// By the words of a name, as in "Training", "val2017", "seg_test", "trainA" and "dev-clean".
SplitKind kind_of_folder(const std::string& name) {
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyz";
  static const std::regex next_word("([a-z])([A-Z])");
  const std::string plain = io::lower_case(std::regex_replace(name, next_word, "$1 $2"));
  for (size_t at = plain.find_first_of(letters); at != std::string::npos;) {
    const size_t end = plain.find_first_not_of(letters, at);
    const std::string word = " " + plain.substr(at, end - at) + " ";
    const auto is_among = [&](std::string_view words) { return words.find(word) != words.npos; };
    if (is_among(" train training trainset ")) return SplitKind::training;
    if (is_among(" val valid validation validate valset dev ")) return SplitKind::validation;
    if (is_among(" test testing testset eval evaluation holdout ")) return SplitKind::test;
    at = plain.find_first_of(letters, end);
  }
  return SplitKind::other;
}

/// The sub-folder that starts at `start` in a file's name, with its slash. A file has none.
std::string folder_at(const std::string& name, size_t start) {
  const size_t slash = name.find('/', start);
  return slash == std::string::npos ? "" : name.substr(start, slash + 1 - start);
}

std::string joined(const std::set<std::string>& folders) {
  std::string all;
  for (const std::string& folder : folders) {
    all += (all.empty() ? "" : ", ") + (folder.empty() ? "loose files" : io::escaped(folder));
  }
  return all;
}

}  // namespace

SplitFolders::SplitFolders(const std::vector<DataFile>& files, Split split) : split_(split) {
  if (split == Split::all) return;
  std::map<std::string, std::set<std::string>> children;
  for (const DataFile& file : files) {
    for (size_t start = 0;; start = file.name.find('/', start) + 1) {
      if (children[file.name.substr(0, start)].insert(folder_at(file.name, start)).first->empty())
        break;
    }
  }
  for (const auto& [parent, folders] : children) {
    const auto count = [&](SplitKind kind) {
      return std::ranges::count(folders, kind, kind_of_folder);
    };
    const int64_t held_out = count(SplitKind::validation) + count(SplitKind::test);
    const int64_t others = count(SplitKind::other) - (folders.contains("") ? 1 : 0);
    const int64_t training = count(SplitKind::training);
    if (training == 0 || held_out == 0 || others > training + held_out) continue;
    SplitKind wanted = count(SplitKind::validation) > 0 ? SplitKind::validation : SplitKind::test;
    if (split == Split::training) wanted = SplitKind::training;
    for (const std::string& folder : folders) {
      (kind_of_folder(folder) == wanted ? taken_[parent] : left_out_).insert(folder);
    }
  }
}

const std::string* SplitFolders::divided_folder(const std::string& name) const {
  for (size_t start = 0; any(); ++start) {
    if (const auto found = taken_.find(name.substr(0, start)); found != taken_.end()) {
      return &found->first;
    }
    if (start = name.find('/', start); start == std::string::npos) break;
  }
  return nullptr;
}

bool SplitFolders::takes(const std::string& name) const {
  const std::string* parent = divided_folder(name);
  if (parent == nullptr) return !any() || split_ == Split::training;
  return taken_.at(*parent).contains(folder_at(name, parent->size()));
}

std::string SplitFolders::without_split(const std::string& name) const {
  const std::string* parent = divided_folder(name);
  if (parent == nullptr) return name;
  return *parent + name.substr(parent->size() + folder_at(name, parent->size()).size());
}

std::string SplitFolders::describe() const {
  std::set<std::string> taken;
  for (const auto& [parent, folders] : taken_) taken.insert(folders.begin(), folders.end());
  return text("taking {} and leaving out {}", joined(taken), joined(left_out_));
}

}  // namespace tapegrad::train
