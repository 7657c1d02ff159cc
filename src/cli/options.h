#pragma once

#include <optional>
#include <string>
#include <vector>

#include "command.h"
#include "tapegrad/core/device.h"
#include "tapegrad/data/image_dataset.h"
#include "tapegrad/nn/audio/vocoder.h"

// The options that several commands share. Each writes to `field`.

namespace tapegrad::cli {

Option model_option(std::string& field);
Option device_option(std::optional<Device>& field);
Option overwrite_option(bool& field);
Option matching_option(VocodeOptions& field);
/// Sets this thread's count as it is parsed.
Option threads_option();
/// Adds key, layout, range and labels.
void add_array_options(std::vector<Option>& options, train::ArrayOptions& field);

}  // namespace tapegrad::cli
