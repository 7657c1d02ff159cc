#pragma once

#include <string>

#include "command.h"
#include "tapegrad/nn/audio/vocoder.h"
#include "tapegrad/nn/diffusion/pipeline.h"
#include "tapegrad/train/options.h"

// The options that several commands share. Each writes to `field`.

namespace tapegrad::cli {

Option model_option(std::string& field);
using train::device_option;
Option overwrite_option(bool& field);
Option matching_option(VocodeOptions& field);
/// Those that `sample` and `apply` share.
std::vector<Option> steering_options(SampleOptions& options);
/// Sets this thread's count as it is parsed.
Option threads_option();

}  // namespace tapegrad::cli
