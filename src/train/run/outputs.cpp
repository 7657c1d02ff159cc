#include "tapegrad/train/outputs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <optional>

#include "core/check.h"
#include "data/find_files.h"
#include "io/file.h"
#include "io/folder.h"
#include "nn/saved/model_files.h"

namespace tapegrad::train {
namespace {

namespace fs = std::filesystem;

std::optional<std::pair<uint64_t, uint64_t>> id_of(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return std::pair<uint64_t, uint64_t>(status.st_dev, status.st_ino);
}

/// Where a path leads once its folders are made. In "new/../link", the link shows only when the
/// missing folder has been taken out.
fs::path real_path(const std::string& path) {
  std::error_code error;
  const fs::path real =
      fs::weakly_canonical(fs::weakly_canonical(fs::absolute(path, error), error), error);
  require(!error, "{}: cannot be reached: {}", io::escaped(path), error.message());
  return real.has_filename() ? real : real.parent_path();
}

bool create_new(const std::string& path) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
  require(descriptor >= 0 || errno == EEXIST, "{}: cannot be written: {}", io::escaped(path),
          std::strerror(errno));
  return descriptor >= 0 && close(descriptor) == 0;
}

}  // namespace

Outputs& Outputs::reads(const std::string& path) {
  const auto id = id_of(path);
  if (!id) return *this;
  inputs_.emplace(*id, path);
  for (fs::path inner = real_path(path); inner.has_relative_path(); inner = inner.parent_path()) {
    const auto around = id_of(inner.parent_path());
    if (!around || !around_inputs_.emplace(*around, path).second) break;
  }
  return *this;
}

Outputs& Outputs::reads_model(const std::string& path) {
  if (!io::is_folder(path)) return reads(path);
  for (const std::string& file : diffusers_files(path)) reads(file);
  for (const char* name :
       {checkpoint_name, best_name, "metrics.jsonl", "samples", "unet", "config.json",
        "scheduler_config.json", "diffusion_pytorch_model.safetensors"}) {
    reads(path + "/" + name);
  }
  return *this;
}

Outputs& Outputs::spares_data_of(const std::string& model) {
  const fs::path run = io::is_folder(model) ? fs::path(model) : fs::path(model).parent_path();
  if (overwrite_ || !io::exists(run / data_path_name)) return *this;
  if (const auto id = id_of(io::read_file(run / data_path_name))) training_data_[*id] = model;
  return *this;
}

void Outputs::claim_folder(const std::string& folder) const {
  const fs::path real = real_path(folder);
  bool is_in_a_run = false;
  for (fs::path outer = real; outer.has_relative_path(); outer = outer.parent_path()) {
    const auto id = id_of(outer);
    if (!id) continue;
    if (inputs_.contains(*id)) {
      fail("{} {} {}, and an input is never written to; choose another `out`", io::escaped(folder),
           outer == real ? "is the input" : "lies in the input", io::escaped(inputs_.at(*id)));
    }
    if (training_data_.contains(*id) && !is_in_a_run) {
      fail(
          "{} would become part of the data that {} is trained on, in {}; choose another `out`, or "
          "insist with `overwrite`",
          io::escaped(folder), io::escaped(training_data_.at(*id)), io::escaped(outer.native()));
    }
    is_in_a_run |= is_run(outer);
  }
}

void Outputs::claim(const std::string& path, const std::string& source) {
  claim_folder(path);
  const fs::path real = real_path(path);
  const auto id = id_of(real);
  if (id && around_inputs_.contains(*id)) {
    fail("{} holds the input {}, and an input is never written to; choose another `out`",
         io::escaped(path), io::escaped(around_inputs_.at(*id)));
  }
  const std::string& first = sources_.emplace(real, source).first->second;
  require(first == source, "{} and {} would both be written to {}; rename one of them",
          io::escaped(first), io::escaped(source), io::escaped(path));
  std::error_code error;
  require(overwrite_ || !fs::exists(fs::symlink_status(real, error)),
          "{} exists already: replace it with `overwrite`, or choose another `out`",
          io::escaped(path));
}

std::vector<std::string> Outputs::numbered(const std::string& folder,
                                           const std::vector<std::string>& prefixes,
                                           const std::string& extension,
                                           const std::set<std::string>& known) const {
  constexpr size_t most_digits = 18;
  claim_folder(folder);
  io::make_folders(folder);
  int64_t next = 0;
  size_t width = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string stem = entry.path().stem();
    const size_t start = stem.find_last_not_of("0123456789") + 1;
    const size_t digits = stem.size() - start;
    if (entry.path().extension() != extension || digits == 0 || digits > most_digits ||
        !known.contains(stem.substr(0, start))) {
      continue;
    }
    next = std::max<int64_t>(next, std::stoll(stem.substr(start)) + 1);
    width = std::max(width, digits);
  }
  width = std::max(width, std::to_string(next + std::ssize(prefixes) - 1).size());

  std::vector<std::string> paths;
  while (paths.size() < prefixes.size()) {
    std::string path =
        text("{}/{}{:0{}}{}", folder, prefixes[paths.size()], next++, width, extension);
    if (create_new(path)) paths.push_back(std::move(path));
  }
  return paths;
}

}  // namespace tapegrad::train
