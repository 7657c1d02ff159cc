#include "train/run/file_jobs.h"

#include "data/find_files.h"
#include "io/audio/audio.h"
#include "io/folder.h"
#include "tapegrad/data/audio_dataset.h"

namespace tapegrad::train {

std::vector<FileJob> claim_jobs(const std::string& in, const std::string& out,
                                const std::function<DataFiles()>& find,
                                std::string (*renamed)(const std::string& name), Outputs outputs) {
  outputs.reads(in).claim_folder(out);
  std::vector<FileJob> jobs;
  if (io::is_folder(in)) {
    const DataFiles files = find();
    for (int64_t i = 0; i < files.size(); ++i) {
      jobs.push_back({files.path(i), out + "/" + renamed(files[i].name)});
      outputs.reads(files.path(i));  // It may be a link to a file elsewhere.
    }
  } else {
    const bool into_folder = io::is_folder(out) || io::extension(out).empty();
    jobs.push_back({in, into_folder ? out + "/" + renamed(std::string(base_name(in))) : out});
  }
  for (const FileJob& job : jobs) outputs.claim(job.out, job.in);
  return jobs;
}

std::vector<FileJob> claim_clips(const std::string& in, const std::string& out,
                                 const Outputs& outputs) {
  return claim_jobs(
      in, out, [&] { return AudioFolder(in, {}, Split::all).files(); },
      [](const std::string& name) { return name + (io::is_writable_audio(name) ? "" : ".wav"); },
      outputs);
}

}  // namespace tapegrad::train
