#include "progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <mutex>
#include <utility>

namespace tapegrad::cli {
namespace {

using namespace std::chrono_literals;

constexpr const char* erase_line = "\r\033[K";

std::mutex screen;
/// The bar that stands on the terminal's last line, if any.
std::string bar_on_screen;

void draw(std::string bar) {
  const std::scoped_lock lock(screen);
  bar_on_screen = std::move(bar);
  std::fputs((erase_line + bar_on_screen).c_str(), stderr);
}

std::string clock_time(double seconds) {
  const int64_t all = std::llround(std::min(seconds, 1e9));
  if (all < 3600) return fmt::format("{}:{:02}", all / 60, all % 60);
  return fmt::format("{}:{:02}:{:02}", all / 3600, all / 60 % 60, all % 60);
}

/// A line that wrapped could not be drawn over.
std::string fitted(const std::string& count, double share, const std::string& rest) {
  winsize size{};
  const int columns =
      ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  const int width = std::clamp(columns - static_cast<int>(count.size() + rest.size()) - 4, 0, 30);
  const std::string filled(static_cast<size_t>(share * width), '#');
  const std::string bar = width >= 5 ? fmt::format(" [{:.<{}}]", filled, width) : "";
  return (count + bar + rest).substr(0, columns - 1);
}

}  // namespace

void say(const std::string& line) {
  const std::scoped_lock lock(screen);
  const std::string all = (bar_on_screen.empty() ? "" : erase_line) + line + "\n" + bar_on_screen;
  std::fputs(all.c_str(), stderr);
}

ProgressBar::ProgressBar(std::string unit)
    : unit_(std::move(unit)), is_terminal_(isatty(STDERR_FILENO) == 1) {}

ProgressBar::~ProgressBar() {
  const std::scoped_lock lock(screen);
  if (!std::exchange(bar_on_screen, "").empty()) std::fputs("\n", stderr);
}

void ProgressBar::show(int64_t done, int64_t total, const std::string& note) {
  ++counted_;
  const Clock::time_point now = Clock::now();
  if (done < total && now - shown_ < (is_terminal_ ? 100ms : 10s)) return;
  shown_ = now;

  const double elapsed = std::chrono::duration<double>(now - start_).count();
  const double each = elapsed / static_cast<double>(counted_);
  const std::string speed = each > 1 ? fmt::format("{:.1f} s/{}", each, unit_)
                                     : fmt::format("{:.1f} {}s/s", 1 / each, unit_);
  const std::string time = done < total
                               ? clock_time(each * static_cast<double>(total - done)) + " left"
                               : "took " + clock_time(elapsed);
  const std::string count = fmt::format("{} {}/{}", unit_, done, total);
  const std::string rest = fmt::format("{}  {}  {}", note.empty() ? "" : "  " + note, speed, time);
  if (is_terminal_) {
    draw(fitted(count, static_cast<double>(done) / static_cast<double>(total), rest));
  } else {
    say(count + rest);
  }
}

}  // namespace tapegrad::cli
