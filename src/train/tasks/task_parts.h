#pragma once

#include "tapegrad/train/task.h"

// What the tasks of pictures and of sound share.

namespace tapegrad::train {

/// A setting of the model that is resumed, fine-tuned or evaluated, or else an empty object.
inline Json base_setting(const TaskSetup& setup, const std::string& name) {
  return setup.base.contains(name) ? Json::parse(setup.base.at(name), "the model") : Json::object();
}

inline Option hold_out_option(TrainOptions& options) {
  return number_option<Json, double>("hold_out", options.extra["hold_out"],
                                     "The share to validate on (default: by the data)", 0, 0.3);
}

}  // namespace tapegrad::train
