#include "train/tasks/tasks.h"

#include "core/check.h"
#include "io/file.h"

namespace tapegrad::train {

std::unique_ptr<Task> make_task(const TaskSetup& setup) {
  const std::string& task = setup.options.task;
  if (task == "image") return make_image_task(setup);
  if (task == "audio") return make_audio_task(setup);
  if (task == "vocoder") return make_vocoder_task(setup);
  if (task == "codec") return make_codec_task(setup);
  fail("train: the task must be image, audio, vocoder or codec, but is \"{}\"", io::escaped(task));
}

}  // namespace tapegrad::train
