#pragma once

#include "train/tasks/picture_data.h"

namespace tapegrad::train {

/// Adapters that saw only a new class or tag would turn every other into it. So a share of each
/// batch is the source's own samples of what the data lacks, on which they must predict as it does.
class Rehearsal {
 public:
  Rehearsal(const TaskSetup& setup, const PictureData& data, const DiffusionModel& model);

  double share() const { return share_; }
  /// The setting "rehearsal".
  Json json() const { return Json::object({{"share", share_}, {"known_tags", known_tags_}}); }

  /// The pictures and those samples, which the extra "rehearsed" tells apart.
  std::shared_ptr<const Dataset> mixed_into(const std::shared_ptr<const Dataset>& pictures,
                                            SavedModel adapted, Device device) const;

 private:
  /// The labels and the tags of the samples.
  NamedTensors requests(int64_t count) const;

  double share_ = 0;
  /// How many of the vocabulary's are the source's, and how many there are in all.
  int64_t known_tags_ = 0;
  int64_t tag_count_;
  /// Those to rehearse.
  std::vector<int64_t> classes_;
  std::vector<int64_t> tags_;
};

}  // namespace tapegrad::train
