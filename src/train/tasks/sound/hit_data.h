#pragma once

#include "nn/audio/attack.h"
#include "tapegrad/nn/audio/hits.h"
#include "train/tasks/sound/clip_tasks.h"

namespace tapegrad::train {

/// How each clip of a folder begins.
std::vector<nn::Attack> attacks_of(const AudioFolder& folder);

/// From onset to end, what nineteen one-shots in twenty do not exceed. Without any, it is of all
/// clips.
double typical_hit_seconds(const AudioFolder& folder, const std::vector<nn::Attack>& attacks);

/// Whether there are classes, and all are named as notes are, such as C#3.
bool are_notes(const std::vector<std::string>& classes);

/// The pictures of a folder's clips from their onsets on, made once. They are far smaller than the
/// sounds, and slower to make than to learn from.
std::shared_ptr<const Dataset> hit_pictures(AudioFolder folder,
                                            const std::vector<nn::Attack>& attacks,
                                            const nn::Hits& space, double semitones);

}  // namespace tapegrad::train
