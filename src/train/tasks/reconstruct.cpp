#include "tapegrad/train/reconstruct.h"

#include <utility>

#include "core/check.h"
#include "data/find_files.h"
#include "io/audio/audio.h"
#include "io/file.h"
#include "io/folder.h"
#include "tapegrad/data/audio_dataset.h"
#include "tapegrad/nn/audio/audio_codec.h"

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

/// Where a clip goes in a folder. One whose format cannot be written becomes a WAV.
std::string path_in(const std::string& folder, const std::string& name) {
  return folder + "/" + name + (io::is_writable_audio(name) ? "" : ".wav");
}

}  // namespace

void reconstruct(const SavedModel& model, const ReconstructOptions& options) {
  auto [in, out, vocode, device, outputs] = options;
  require(!in.empty() && !out.empty(), "reconstruct: in and out must not be empty");
  const bool is_folder = io::is_folder(in);
  const Progress of_clips = is_folder ? std::exchange(vocode.progress, {}) : Progress();
  const Pass pass = pass_through(model, device, vocode);
  outputs.reads(in).claim_folder(out);

  std::vector<std::pair<std::string, std::string>> jobs;
  if (is_folder) {
    const AudioFolder folder(in, {}, Split::all);
    const DataFiles& files = folder.files();
    for (int64_t i = 0; i < files.size(); ++i) {
      jobs.emplace_back(files.path(i), path_in(out, files[i].name));
      outputs.reads(files.path(i));  // It may be a link to a file elsewhere.
    }
  } else {
    const bool into_folder = io::is_folder(out) || io::extension(out).empty();
    jobs.emplace_back(in, into_folder ? path_in(out, std::string(base_name(in))) : out);
  }
  for (const auto& [from, to] : jobs) outputs.claim(to, from);

  for (int64_t done = 0; const auto& [from, to] : jobs) {
    io::make_parent_folders(to);
    pass(from, to);
    if (of_clips && !of_clips(++done, std::ssize(jobs))) throw Cancelled("reconstruct: cancelled");
  }
}

}  // namespace tapegrad::train
