#include "train/loop/overlap.h"

#include <algorithm>
#include <unordered_map>

#include "core/check.h"
#include "core/parallel.h"
#include "io/file.h"
#include "io/folder.h"

namespace tapegrad::train {
namespace {

std::vector<std::optional<uint64_t>> content_hashes(const Dataset& data) {
  std::vector<std::optional<uint64_t>> hashes(data.size());
  parallel_for(data.size(), data.item_shape().numel(), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) hashes[i] = data.content_hash(i);
  });
  return hashes;
}

}  // namespace

void check_held_out(const Dataset& training, const Dataset& validation,
                    const TrainOptions& options) {
  const std::string held_out = io::escaped(options.validate);
  const std::string trained = io::escaped(options.data);
  std::unordered_multimap<uint64_t, int64_t> unseen;
  for (int64_t i = 0; const auto& hash : content_hashes(validation)) {
    if (hash) unseen.emplace(*hash, i);
    ++i;
  }
  const size_t count = unseen.size();
  if (count == 0) {
    require(!io::is_subfolder(options.validate, options.data),
            "train: {} (`validate`) lies inside {} (`data`), and so would be trained on", held_out,
            trained);
    return;
  }

  constexpr int most_named = 5;
  std::string pairs;
  int named = 0;
  const auto hashes = content_hashes(training);
  for (int64_t i = 0; i < training.size(); ++i) {
    const auto twin = hashes[i] ? unseen.find(*hashes[i]) : unseen.end();
    if (twin == unseen.end()) continue;
    if (++named <= most_named) {
      pairs += text("\n  {} is {}", validation.origin(twin->second), training.origin(i));
    }
    unseen.erase(*hashes[i]);
  }
  const size_t seen = count - unseen.size();
  if (seen == 0) return;
  const std::string finding = text(
      "{} of the {} items of {} (`validate`) would be trained on, as {} (`data`) has them too{}",
      seen, count, held_out, trained, pairs);
  // Large public sets have a few twins by chance, which move no loss.
  require(seen * 1000 <= count, "train: {}", finding);
  warn(finding);
}

}  // namespace tapegrad::train
