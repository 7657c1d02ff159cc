#pragma once

#include "tapegrad/nn/audio/audio_codec.h"

namespace tapegrad {

/// Fails unless it describes a clip, and its tokens have that clip's channels.
void check_encoded(std::string_view op, const EncodedClip& encoded);

}  // namespace tapegrad
