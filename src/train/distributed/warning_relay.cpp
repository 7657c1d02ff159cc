#include "train/distributed/warning_relay.h"

#include <fmt/core.h>

#include <sstream>
#include <utility>

namespace tapegrad::train {

WarningRelay::WarningRelay(const Processes& processes) : processes_(processes) {
  if (processes.size() == 1) return;
  before_ = set_warning_handler([this](std::string_view message) { take(message); });
}

WarningRelay::~WarningRelay() {
  if (processes_.size() > 1) set_warning_handler(before_);
}

void WarningRelay::take(std::string_view message) {
  const std::scoped_lock lock(mutex_);
  if (!processes_.is_first()) {
    held_back_.append(message) += '\0';
  } else if (given_.emplace(message).second) {
    before_ ? before_(message) : fmt::print(stderr, "warning: {}\n", message);
  }
}

void WarningRelay::pass() {
  std::unique_lock lock(mutex_);
  const std::string own = std::exchange(held_back_, "");
  lock.unlock();
  for (const std::string& messages : processes_.gather(own)) {
    if (messages.empty() || !processes_.is_first()) continue;
    std::istringstream each(messages);
    for (std::string message; std::getline(each, message, '\0');) warn(message);
  }
}

}  // namespace tapegrad::train
