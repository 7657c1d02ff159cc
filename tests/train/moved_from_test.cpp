#include "support/errors.h"
#include "support/scratch.h"
#include "tapegrad/tapegrad.h"

namespace tapegrad::train {
namespace {

/// Calls `use` on what is left of `object` after its successor has gone.
template <class T, class Use>
void expect_moved_away(T object, const Use& use) {
  std::make_unique<T>(std::move(object)).reset();
  EXPECT_ERROR(use(object), "moved away");  // NOLINT(bugprone-use-after-move)
}

TEST(MovedFrom, DataAndLoadersSaySo) {
  const test::Scratch scratch;
  save_image(scratch / "images/a.png", rand({1, 4, 4}));
  save_audio(scratch / "clips/a.wav", zeros({400}), 8000);
  const ImageDataset images(scratch / "images");
  expect_moved_away(images, [](auto& data) { data.size(); });
  expect_moved_away(AudioDataset(AudioFolder(scratch / "clips"), {}),
                    [](auto& data) { data.size(); });
  expect_moved_away(Loader(images, {.batch_size = 1}), [](auto& loader) { loader.next(); });
}

TEST(MovedFrom, TrainedModelsAndSchedulesSaySo) {
  const test::Scratch scratch;
  save_audio(scratch / "a.wav", zeros({400}), 8000);
  const auto untrained = [&](const char* name) {
    const auto task = make_task({.options = {.task = name, .data = scratch / "a.wav"}});
    return SavedModel{task->settings(), task->model().state_dict()};
  };
  const SavedModel audio = untrained("audio");
  expect_moved_away(Pipeline(audio), [](auto& model) { model.sample(); });
  expect_moved_away(AudioPipeline(audio), [](auto& model) { model.sample(); });
  expect_moved_away(Vocoder(untrained("vocoder")),
                    [](auto& model) { model.speak(zeros({1, 40, 2})); });
  expect_moved_away(AudioCodec(untrained("codec")),
                    [&](auto& model) { model.encode(scratch / "a.wav"); });
  expect_moved_away(NoiseSchedule(), [](auto& schedule) { schedule.corrupt(ones({1})); });
}

}  // namespace
}  // namespace tapegrad::train
