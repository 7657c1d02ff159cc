#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace tapegrad::train {

/// The rule by which every command writes. An input is never written to, anything else that exists
/// is replaced only with `overwrite`, numbered outputs go on from the last number, and two inputs
/// never share one output. Claim all paths before the work, so that a slip costs no time.
class Outputs {
 public:
  explicit Outputs(bool overwrite = false) : overwrite_(overwrite) {}

  /// Protects a file, or a folder and all within it, under any of its names. An empty path is none.
  Outputs& reads(const std::string& path);
  /// Protects what a model consists of. The rest of its folder may be written to.
  Outputs& reads_model(const std::string& path);

  /// Keeps pictures and clips out of the folder that a run was trained on, where they would become
  /// its data. Only `overwrite` lets them in.
  Outputs& spares_data_of(const std::string& model);

  /// Fails unless the result that is made from `source` may go to `path`.
  void claim(const std::string& path, const std::string& source = "");
  /// Fails unless new files may be added to `folder`.
  void claim_folder(const std::string& folder) const;

  /// Makes an empty file PREFIX + NUMBER + `extension` in `folder` for each of `prefixes`, and
  /// returns their paths. The numbers have one length, and follow the highest that is there after
  /// one of the `known` prefixes. No two callers get the same file, and none is ever replaced.
  std::vector<std::string> numbered(const std::string& folder,
                                    const std::vector<std::string>& prefixes,
                                    const std::string& extension,
                                    const std::set<std::string>& known) const;

 private:
  /// The device and the inode.
  using FileId = std::pair<uint64_t, uint64_t>;

  bool overwrite_;
  std::map<FileId, std::string> inputs_;
  /// The folders that lead to an input.
  std::map<FileId, std::string> around_inputs_;
  std::map<FileId, std::string> training_data_;
  std::map<std::string, std::string> sources_;
};

}  // namespace tapegrad::train
