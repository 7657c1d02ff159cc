#include "train/run/run_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <regex>
#include <string_view>
#include <thread>

#include "core/check.h"
#include "data/find_files.h"
#include "io/file.h"
#include "io/folder.h"
#include "io/write_all.h"
#include "nn/saved/model_files.h"
#include "tapegrad/io/json.h"
#include "tapegrad/train/outputs.h"

namespace tapegrad::train {
namespace {

bool is_line_up_to(std::string_view line, int64_t step) {
  try {
    return io::Json::parse(line, "metrics.jsonl").get<int64_t>("step") <= step;
  } catch (const Error&) {
    return false;
  }
}

/// A crash may have left later lines, and half of one.
size_t length_up_to(std::string_view lines, int64_t step) {
  size_t end = lines.rfind('\n');
  while (end != std::string_view::npos && end > 0) {
    const size_t before = lines.rfind('\n', end - 1);
    if (is_line_up_to(lines.substr(before + 1, end - before - 1), step)) return end + 1;
    end = before;
  }
  return 0;
}

/// The system releases a lock when its process ends, however it ends. That takes a moment: the
/// processes of a killed mpirun outlive it by a second. Returns 0 or an errno.
int lock(int descriptor) {
  for (int tries = 0; tries < 20; ++tries) {
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) return 0;
    if (errno != EWOULDBLOCK) return errno;
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return EWOULDBLOCK;
}

}  // namespace

RunFolder::RunFolder(const std::string& path, bool is_writer)
    : path_(path), name_(io::escaped(path)), is_new_(is_writer && io::make_folders(path)) {
  if (!is_writer) return;
  lock_ = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  require(lock_ >= 0, "{}: cannot open this folder: {}", name_, std::strerror(errno));
  const int error = lock(lock_);
  if (error == 0) return;
  if (error == EWOULDBLOCK) {
    close(lock_);
    fail("{}: another training is using this run, and has locked it", name_);
  }
  warn(text("{}: this file system has no locks, so take care to train here only once at a time",
            name_));
}

RunFolder::~RunFolder() {
  if (metrics_ >= 0) close(metrics_);
  if (is_new_ && metrics_ < 0) rmdir(path_.c_str());
  if (lock_ >= 0) close(lock_);
}

std::string RunFolder::checkpoint_path() const { return path_ + "/" + checkpoint_name; }

std::string RunFolder::best_path() const { return path_ + "/" + best_name; }

bool RunFolder::has_checkpoint() const { return io::exists(checkpoint_path()); }

void RunFolder::claim(const TrainOptions& options) const {
  const std::string log = io::exists(metrics_path()) ? io::InputFile(metrics_path()).head(8) : "";
  const bool is_used = has_checkpoint() || log == R"({"step":)";
  require(!is_used || options.resume || options.overwrite,
          "{} holds a run already: continue it with `resume`, replace it with `overwrite`, or "
          "choose another `out`",
          name_);
  const bool is_own = is_used || (is_run(path_) && log.empty());
  Outputs outputs(is_own || options.overwrite);
  outputs.reads(options.model).reads(options.array.labels);
  if (!options.resume || !has_checkpoint()) outputs.reads_model(options.init);
  // A search of the data passes over a run, so one may lie in it if that hides nothing else.
  const bool hides_nothing = is_own || std::filesystem::is_empty(path_);
  for (const std::string& data :
       {options.data, options.input, options.validate, options.validate_input}) {
    if (!hides_nothing || !io::is_subfolder(path_, data)) outputs.reads(data);
  }
  outputs.claim_folder(path_);
  for (const char* own : {checkpoint_name, best_name, copies_grid_name, copies_report_name,
                          data_path_name, "metrics.jsonl", "loss.svg", "samples"}) {
    outputs.claim(path_ + "/" + own);
  }
  const std::string config = path_ + "/" + config_name;
  if (!io::is_same_file(config, options.read_from)) outputs.reads(options.read_from).claim(config);
  if (is_own) return;
  require(!io::exists(path_ + "/model_index.json"),
          "{} holds a diffusers pipeline, which a run would hide; choose another `out`", name_);
  const auto is_media = [](std::string_view name) {
    return has_media_extension(name, Media::images) || has_media_extension(name, Media::audio);
  };
  require(options.overwrite || find_files(path_, is_media, 0).empty(),
          "{} holds pictures or clips, which a run would hide from every search for data; choose "
          "another `out`, or insist with `overwrite`",
          name_);
}

void RunFolder::note_data(const std::string& path) const {
  io::write_file(path_ + "/" + data_path_name, std::filesystem::absolute(path).native());
}

void RunFolder::remove_earlier_run() const {
  for (const char* name : {checkpoint_name, best_name, copies_grid_name, copies_report_name}) {
    std::filesystem::remove(path_ + "/" + name);
  }
  if (!io::is_folder(path_ + "/samples")) return;
  const auto is_of_a_step = [](std::string_view name) {
    static const std::regex step_and_number(R"(\d{6,}(-\d+)?\.\w+)");
    return std::regex_match(name.begin(), name.end(), step_and_number);
  };
  for (const DataFile& file : find_files(path_ + "/samples", is_of_a_step, 0)) {
    std::filesystem::remove(path_ + "/samples/" + file.name);
  }
}

void RunFolder::check_metrics(bool succeeded) const {
  require(succeeded, "{}/metrics.jsonl: cannot write: {}", name_, std::strerror(errno));
}

void RunFolder::open_metrics(int64_t step, int64_t steps) {
  if (step == 0 && is_run(path_)) remove_earlier_run();
  metrics_ = open(metrics_path().c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  check_metrics(metrics_ >= 0);
  std::string lines = io::read_file(metrics_path());
  lines.resize(length_up_to(lines, step));
  check_metrics(ftruncate(metrics_, static_cast<off_t>(lines.size())) == 0);
  dashboards_.emplace(path_, lines, step, steps);
}

void RunFolder::append_metrics(const std::string& line) {
  check_metrics(io::write_all(metrics_, line + "\n"));
  dashboards_->add_metrics(line);
}

void RunFolder::sync_metrics() {
  check_metrics(fsync(metrics_) == 0);
  dashboards_->sync();
}

std::string RunFolder::samples_stem(int64_t step) const {
  io::make_folders(path_ + "/samples");
  return text("{}/samples/{:06}", path_, step);
}

}  // namespace tapegrad::train
