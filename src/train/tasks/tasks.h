#pragma once

#include <memory>

#include "tapegrad/train/task.h"

namespace tapegrad::train {

std::unique_ptr<Task> make_image_task(const TaskSetup& setup);
std::unique_ptr<Task> make_audio_task(const TaskSetup& setup);
std::unique_ptr<Task> make_vocoder_task(const TaskSetup& setup);
std::unique_ptr<Task> make_codec_task(const TaskSetup& setup);

}  // namespace tapegrad::train
