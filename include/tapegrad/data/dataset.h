#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tapegrad/core/random.h"
#include "tapegrad/nn/module.h"

namespace tapegrad::train {

/// Items of one shape, for a Loader. Only the first three functions must be written.
class Dataset {
 public:
  Dataset() = default;
  Dataset(const Dataset&) = default;
  Dataset(Dataset&&) = default;
  Dataset& operator=(const Dataset&) = default;
  Dataset& operator=(Dataset&&) = default;
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  virtual Shape item_shape() const = 0;
  /// Writes one item, row-major. Several threads call this at once. Whatever is random, such as a
  /// flip or a segment, must come from `random`.
  virtual void read(int64_t index, Random& random, std::span<float> item) const = 0;

  /// Whatever else belongs to an item, such as the other side of a pair or a caption, with the same
  /// names and shapes for all. `random` starts as read()'s does, so that both can augment alike.
  virtual NamedTensors extras(int64_t /*index*/, Random& /*random*/) const { return {}; }

  /// The names of the classes. Without any, batches have no labels.
  virtual std::vector<std::string> classes() const { return {}; }
  /// An index into classes().
  virtual int64_t label(int64_t /*index*/) const { return 0; }

  /// Lines for the user: what was found, and each conversion.
  virtual std::vector<std::string> describe() const { return {}; }
  /// A short readable text that changes with the data, but not when the data is moved or copied.
  virtual std::string fingerprint() const { return std::to_string(size()) + " items"; }
  /// How many files have been left out so far, each with a warning.
  virtual int64_t skipped() const { return 0; }

  /// The same for an item and its copy in another data set, and free of augmentation, so that
  /// validation on training data is caught. A blank item has none. Several threads call this.
  virtual std::optional<uint64_t> content_hash(int64_t /*index*/) const { return {}; }
  /// Where an item is from, for messages.
  virtual std::string origin(int64_t index) const { return "item " + std::to_string(index); }
};

/// What to take of a folder that sub-folders such as train/ and test/ divide. The held-out part is
/// that for validation, or else that for testing. Any other folder is taken whole.
enum class Split : uint8_t { training, held_out, all };

struct LabelOptions {
  /// Whether to read labels: from the data file, a metadata table, or the names of sub-folders.
  bool enabled = false;
  /// Takes them from the first group of this regular expression in each file's name instead.
  std::string pattern = {};
  /// A model's classes, for data that must be numbered as its training data was. By default they
  /// are those that occur, sorted.
  std::vector<std::string> classes = {};
  /// The column of metadata.csv or metadata.jsonl that holds them, if its name is not a usual one.
  std::string column = {};
  /// Whether to read captions, with labels or without: from NAME.txt beside each file, or a table.
  bool captions = false;
};

}  // namespace tapegrad::train
