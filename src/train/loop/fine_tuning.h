#pragma once

#include "tapegrad/train/task.h"

// What the options `init` and `lora` do to a new task.
namespace tapegrad::train {

/// Fails unless the task of this name can start from that model.
void check_start(const std::string& task, const SavedModel& source);

/// Gives the task the source's weights. With `lora`, it returns the source's guide, fitted to the
/// task in the same way: an adapter's own early weights would be no weaker than its last.
StateDict start_task(Task& task, const SavedModel& source, bool lora);

/// Adapts the layers that would be trained, and freezes all else.
void add_adapters(nn::Module& model, int64_t rank);

}  // namespace tapegrad::train
