#include "tapegrad/train/reconstruct.h"

#include <utility>

#include "core/check.h"
#include "io/file.h"
#include "io/folder.h"
#include "train/run/file_jobs.h"

namespace tapegrad::train {
namespace {

using Pass = std::function<void(const std::string& in, const std::string& out)>;

Pass pass_through(const SavedModel& model, Device device, const VocodeOptions& vocode,
                  const EncodeOptions& encode) {
  if (model.task() == "codec") {
    return [codec = AudioCodec(model, device), encode](const auto& in, const auto& out) {
      codec.reconstruct(in, out, encode);
    };
  }
  require(model.task() == "vocoder",
          "reconstruct takes a vocoder or a codec, but {} is a model of the task {}", model.source,
          io::escaped(model.task()));
  require(!encode.bit_rate, "reconstruct: `bit_rate` is for a codec, and {} is a vocoder",
          model.source);
  return [vocoder = Vocoder(model, device), vocode](const auto& in, const auto& out) {
    vocoder.reconstruct(in, out, vocode);
  };
}

}  // namespace

void reconstruct(const SavedModel& model, const ReconstructOptions& options) {
  auto [in, out, vocode, device, outputs, encode] = options;
  require(!in.empty() && !out.empty(), "reconstruct: in and out must not be empty");
  const bool is_folder = io::is_folder(in);
  const Progress of_clips = is_folder ? std::exchange(vocode.progress, {}) : Progress();
  const Pass pass = pass_through(model, device, vocode, encode);
  const std::vector<FileJob> jobs = claim_clips(in, out, outputs);
  for (int64_t done = 0; const auto& [from, to] : jobs) {
    io::make_parent_folders(to);
    pass(from, to);
    if (of_clips && !of_clips(++done, std::ssize(jobs))) throw Cancelled("reconstruct: cancelled");
  }
}

}  // namespace tapegrad::train
