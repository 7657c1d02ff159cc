#pragma once

#include <cstdint>

namespace tapegrad {

/// A callable that takes two numbers, referred to without being copied or allocated.
class LoopBody {
 public:
  template <class F>
  LoopBody(const F& function)
      : function_(&function), call_([](const void* self, int64_t first, int64_t second) {
          (*static_cast<const F*>(self))(first, second);
        }) {}

  void operator()(int64_t first, int64_t second) const { call_(function_, first, second); }

 private:
  const void* function_;
  void (*call_)(const void*, int64_t, int64_t);
};

/// How many threads `count` items are worth, when each costs about `cost` simple operations.
int worthwhile_threads(int64_t count, int64_t cost);

/// Into how many tasks such items are best cut. Several for each thread let a fast core relieve a
/// slow one.
int64_t worthwhile_tasks(int64_t count, int64_t cost);

/// Calls body(task, thread) for each task below `count`, where the thread is below `threads`. Which
/// thread takes a task varies from run to run, so a result must not depend on it. Subnormals are
/// flushed to zero inside, and an exception reaches the caller.
void for_tasks(int64_t count, int threads, LoopBody body);

/// Calls body(begin, end) on one even share of [0, count) for each worthwhile task.
void parallel_for(int64_t count, int64_t cost, LoopBody body);

/// The share of [0, count) that is part number `part` of `parts`: [share(part), share(part + 1)).
constexpr int64_t share(int64_t count, int64_t parts, int64_t part) {
  return (count / parts * part) + (part < count % parts ? part : count % parts);
}

}  // namespace tapegrad
