#pragma once

#include "tapegrad/data/data_files.h"
#include "tapegrad/train/outputs.h"

namespace tapegrad::train {

struct FileJob {
  std::string in;
  std::string out;
};

/// Where the file `in` goes, or each that `find` finds in that folder, with all those paths
/// claimed. In a folder, a file keeps its sub-folder, and `renamed` gives its name.
std::vector<FileJob> claim_jobs(const std::string& in, const std::string& out,
                                const std::function<DataFiles()>& find,
                                std::string (*renamed)(const std::string& name), Outputs outputs);

/// The same for clips. One whose format cannot be written becomes a WAV.
std::vector<FileJob> claim_clips(const std::string& in, const std::string& out,
                                 const Outputs& outputs);

}  // namespace tapegrad::train
