#include "train/run/dashboards.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <sstream>
#include <utility>

#include "core/check.h"
#include "data/find_files.h"
#include "io/file.h"

namespace tapegrad::train {
namespace {

constexpr std::string_view events_prefix = "events.out.tfevents.";
constexpr std::string_view events_suffix = ".tapegrad";

bool is_event_file(std::string_view name) {
  return name.starts_with(events_prefix) && name.ends_with(events_suffix);
}

}  // namespace

Dashboards::Dashboards(std::string folder, const std::string& metrics, int64_t step, int64_t steps)
    : folder_(std::move(folder)), steps_(steps) {
  attempt([&] {
    open_events(step);
    std::istringstream lines(metrics);
    for (std::string line; std::getline(lines, line);) {
      plot(io::Json::parse(line, folder_ + "/metrics.jsonl"));
    }
    draw();
  });
}

void Dashboards::attempt(const std::function<void()>& write) {
  if (has_failed_) return;
  try {
    write();
  } catch (const Error& error) {
    has_failed_ = true;
    warn(text("loss.svg and the TensorBoard events end here: {}", error.what()));
  }
}

void Dashboards::open_events(int64_t step) {
  const std::vector<DataFile> found = find_files(folder_, is_event_file, 0);
  const std::string fresh =
      text("{}/{}{}{}", folder_, events_prefix, std::time(nullptr), events_suffix);
  const std::string path = found.empty() ? fresh : folder_ + "/" + found.back().name;
  events_.emplace(path, step);
  // A running TensorBoard keeps its place in a file. Under a new name it reads it from the start.
  if (events_->was_cut() && std::rename(path.c_str(), fresh.c_str()) != 0) {
    fail("{}: cannot be renamed: {}", io::escaped(path), std::strerror(errno));
  }
}

void Dashboards::plot(const io::Json& line) {
  const auto add = [&](Curve& curve, const char* name) {
    const auto value = line.get<std::optional<double>>(name, std::nullopt);
    if (value) curve.add(line.get<int64_t>("step"), *value);
  };
  add(loss_, "loss");
  add(validation_loss_, "validation_loss");
}

void Dashboards::draw() {
  const Clock::time_point start = Clock::now();
  io::write_file(folder_ + "/loss.svg", loss_plot(loss_, validation_loss_, steps_));
  // However slow the disk, the plot takes a small share of the run.
  const Clock::duration took = Clock::now() - start;
  next_drawing_ = start + std::max<Clock::duration>(std::chrono::seconds(1), 200 * took);
}

void Dashboards::add_metrics(const std::string& line) {
  attempt([&] {
    const io::Json figures = io::Json::parse(line, "metrics.jsonl");
    const auto step = figures.get<int64_t>("step");
    for (const auto& [name, value] : figures.members()) {
      if (name != "step" && value.is_number()) events_->add_scalar(step, name, value.as<double>());
    }
    plot(figures);
    if (Clock::now() >= next_drawing_) draw();
  });
}

void Dashboards::add_samples(int64_t step, const std::string& stem) {
  const std::string_view start = base_name(stem);
  const std::string folder = stem.substr(0, stem.size() - start.size());
  const auto is_of_step = [&](std::string_view name) {
    return name.starts_with(start) && name.find_first_not_of("0123456789") == start.size();
  };
  attempt([&] {
    for (const DataFile& file : find_files(folder, is_of_step, 0)) {
      // 000500.png has the tag "samples", and 000500-2.wav "samples/2".
      const std::string kind = io::extension(file.name);
      std::string rest =
          file.name.substr(start.size(), file.name.size() - start.size() - kind.size());
      if (!rest.empty()) rest.replace(0, rest.starts_with('-') ? 1 : 0, 1, '/');
      if (kind == ".png") events_->add_image(step, "samples" + rest, folder + file.name);
      if (kind == ".wav") events_->add_audio(step, "samples" + rest, folder + file.name);
    }
  });
}

void Dashboards::sync() {
  attempt([&] {
    events_->sync();
    draw();
  });
}

}  // namespace tapegrad::train
