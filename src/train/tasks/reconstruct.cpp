#include "tapegrad/train/reconstruct.h"

#include <utility>

#include "core/check.h"
#include "io/audio/audio.h"
#include "io/file.h"
#include "io/folder.h"
#include "tapegrad/data/audio_dataset.h"
#include "tapegrad/nn/audio/audio_codec.h"
#include "train/run/file_jobs.h"

namespace tapegrad::train {
namespace {

using Pass = std::function<void(const std::string& in, const std::string& out)>;

Pass pass_through(const SavedModel& model, Device device, const VocodeOptions& vocode) {
  if (model.task() == "codec") {
    return std::bind_front(&AudioCodec::reconstruct, AudioCodec(model, device));
  }
  require(model.task() == "vocoder",
          "reconstruct takes a vocoder or a codec, but {} is a model of the task {}", model.source,
          io::escaped(model.task()));
  return [vocoder = Vocoder(model, device), vocode](const auto& in, const auto& out) {
    vocoder.reconstruct(in, out, vocode);
  };
}

/// A clip whose format cannot be written becomes a WAV.
std::string writable_name(const std::string& name) {
  return name + (io::is_writable_audio(name) ? "" : ".wav");
}

}  // namespace

void reconstruct(const SavedModel& model, const ReconstructOptions& options) {
  auto [in, out, vocode, device, outputs] = options;
  require(!in.empty() && !out.empty(), "reconstruct: in and out must not be empty");
  const bool is_folder = io::is_folder(in);
  const Progress of_clips = is_folder ? std::exchange(vocode.progress, {}) : Progress();
  const Pass pass = pass_through(model, device, vocode);
  const auto find = [&] { return AudioFolder(options.in, {}, Split::all).files(); };
  const std::vector<FileJob> jobs = claim_jobs(in, out, find, writable_name, outputs);
  for (int64_t done = 0; const auto& [from, to] : jobs) {
    io::make_parent_folders(to);
    pass(from, to);
    if (of_clips && !of_clips(++done, std::ssize(jobs))) throw Cancelled("reconstruct: cancelled");
  }
}

}  // namespace tapegrad::train
