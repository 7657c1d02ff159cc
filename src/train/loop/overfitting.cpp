#include "train/loop/overfitting.h"

#include <cmath>

#include "core/check.h"

namespace tapegrad::train {
namespace {

/// By what share the last validation loss lies above the lowest.
double rise_of(const Position& position) {
  const double best = position.best_loss.value_or(0);
  return best != 0 ? (position.validation_loss.value_or(best) - best) / std::abs(best) : 0;
}

}  // namespace

bool OverfittingWatch::note(Position& position) {
  const double loss = position.validation_loss.value_or(NAN);
  if (loss < position.best_loss.value_or(INFINITY)) {
    position.best_loss = loss;
    position.best_step = position.step;
    return true;
  }
  // The loss jitters on its way down, so a rise counts only when the low is well behind.
  const bool has_turned = rise_of(position) > 0.05 && 2 * position.step >= 3 * position.best_step;
  if (has_turned && !std::exchange(has_warned_, true)) warn(risen(position));
  return false;
}

std::string OverfittingWatch::risen(const Position& position) const {
  return text(
      "more training no longer helps: the validation loss has risen by {:.0f}% since step {}, so "
      "the model is learning its data by heart (overfitting). That step's weights are in {}",
      100 * rise_of(position), position.best_step, best_file_);
}

std::string OverfittingWatch::verdict(const Position& position) const {
  if (rise_of(position) >= 0.01) return risen(position);
  // The last steps are so small that chance decides which of them is best.
  if (10 * position.best_step >= 9 * position.step) {
    return "the validation loss is lowest at the end, so a longer run may do better";
  }
  return text(
      "the validation loss has not fallen since step {}, so more training is unlikely to help; "
      "more data would",
      position.best_step);
}

}  // namespace tapegrad::train
