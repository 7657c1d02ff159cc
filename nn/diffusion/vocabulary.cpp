#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "core/check.h"
#include "io/text.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/io/paths.h"
#include "tapegrad/nn/diffusion/tags.h"

namespace tapegrad::nn {
namespace {

constexpr size_t most_tags = 10'000;

using Words = std::vector<std::string>;

/// Without the punctuation around them. Underscores and hyphens are spaces.
Words words_of(std::string tag) {
  constexpr const char* punctuation = R"(.!?:"'()[]{}\)";
  std::ranges::replace(tag, '_', ' ');
  // One that starts a word may be meant as a minus, and must not pass for the tag itself.
  for (size_t i = 1; i < tag.size(); ++i) {
    if (tag[i] == '-' && tag[i - 1] != ' ') tag[i] = ' ';
  }
  Words words;
  std::istringstream stream(tag);
  for (std::string word; stream >> word;) {
    const size_t first = word.find_first_not_of(punctuation);
    if (first == std::string::npos) continue;
    words.push_back(
        io::escaped(word.substr(first, word.find_last_not_of(punctuation) + 1 - first)));
  }
  return words;
}

std::vector<Words> tags_of(const std::string& caption) {
  std::string plain = io::folded(caption);
  const std::string ideographic_comma = "\u3001";
  for (size_t at = 0; (at = plain.find(ideographic_comma, at)) != std::string::npos;) {
    plain.replace(at, ideographic_comma.size(), ",");
  }
  std::ranges::replace_if(
      plain, [](char c) { return c == ';' || c == '|' || c == '\n' || c == '\r'; }, ',');
  std::vector<Words> tags;
  std::istringstream stream(plain);
  for (std::string tag; std::getline(stream, tag, ',');) tags.push_back(words_of(tag));
  std::erase(tags, Words());
  return tags;
}

std::string spelling_of(const Words& words) { return fmt::to_string(fmt::join(words, " ")); }

std::set<std::string> tags_and_words(const std::string& caption) {
  std::set<std::string> all;
  for (const Words& words : tags_of(caption)) {
    all.insert(spelling_of(words));
    all.insert(words.begin(), words.end());
  }
  return all;
}

}  // namespace

Vocabulary::Vocabulary(std::vector<std::string> tags) : tags_(std::move(tags)) {
  for (const std::string& tag : tags_) {
    require(indices_.emplace(tag, indices_.size()).second, R"(Vocabulary: has "{}" twice)",
            io::escaped(tag));
  }
}

Vocabulary Vocabulary::with(const std::vector<std::string>& captions) const {
  std::map<std::string, int64_t> counts;
  for (const std::string& caption : captions) {
    for (const std::string& tag : tags_and_words(caption)) ++counts[tag];
  }
  std::set<std::pair<int64_t, std::string>> ranked;
  for (const auto& [tag, count] : counts) {
    // A phrase that comes once would only name its picture, and its words are known anyway.
    const bool is_one_off = count == 1 && tag.find(' ') != std::string::npos;
    if (!is_one_off && !indices_.contains(tag)) ranked.emplace(-count, tag);
  }
  if (ranked.size() > most_tags) {
    warn(text("the captions have {} new tags, and the {} commonest are learnt", ranked.size(),
              most_tags));
  }
  std::vector<std::string> all = tags_;
  for (const auto& [rank, tag] : ranked) {
    if (all.size() < tags_.size() + most_tags) all.push_back(tag);
  }
  return Vocabulary(all);
}

Tensor Vocabulary::marks(const std::string& caption) const {
  const Tensor row = zeros({std::ssize(tags_)});
  for (const std::string& tag : tags_and_words(caption)) {
    if (const auto found = indices_.find(tag); found != indices_.end()) {
      row.array().data<float>()[found->second] = 1;
    }
  }
  return row;
}

void Vocabulary::check(const std::string& prompt) const {
  const std::vector<Words> given = tags_of(prompt);
  require(!given.empty() || prompt.find_first_not_of(" ,") == std::string::npos,
          R"(sample: "{}" has no tags in it)", io::escaped(prompt));
  for (const Words& words : given) {
    for (const std::string& word : words) {
      if (indices_.contains(word) || indices_.contains(spelling_of(words))) continue;
      std::set<std::pair<size_t, size_t>> ranked;
      for (const auto& [tag, index] : indices_) ranked.emplace(io::edit_distance(word, tag), index);
      Words nearest;
      for (const auto& [distance, index] : ranked) {
        if (nearest.size() == 3 || distance > ranked.begin()->first) break;
        nearest.push_back(io::escaped(tags_[index]));
      }
      fail(R"(sample: there is no tag "{}"{}; did you mean "{}"? `tapegrad inspect` lists all {})",
           word, words.size() > 1 ? text(R"(, as in "{}")", spelling_of(words)) : "",
           fmt::to_string(fmt::join(nearest, R"(" or ")")), tags_.size());
    }
  }
}

}  // namespace tapegrad::nn
