#include "tapegrad/core/random.h"

#include <unistd.h>

#include <atomic>

#include "core/watcher.h"

namespace tapegrad {
namespace {

/// The seed that a thread was last started from. An odd step visits every number before it repeats.
std::atomic<uint64_t> last_seed = 0;
constexpr uint64_t seed_step = 0x9E3779B97F4A7C15;

bool is_main_thread() { return gettid() == getpid(); }

}  // namespace

Draw Random::next() {
  Draw draw = next_;
  if (watcher() != nullptr) draw.progress = watcher()->progress(*this);
  ++next_.number;
  return draw;
}

Random& default_random() {
  thread_local Random random(is_main_thread() ? 0 : last_seed += seed_step);
  return random;
}

void manual_seed(uint64_t seed) {
  default_random() = Random(seed);
  if (is_main_thread()) last_seed = seed;
}

}  // namespace tapegrad
