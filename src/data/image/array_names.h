#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/arrays/stored_array.h"

// Which array of a file holds the images, and which their labels, as far as their names tell.

namespace tapegrad::train {

/// The array that `asked` names, with or without its split. If that is empty, the likeliest one.
/// Errors call the file `name`.
std::string images_key(const std::string& name, const io::ArrayFile& file, const std::string& asked,
                       bool held_out);

/// Whether the file has images of a validation or test split.
bool has_held_out_array(const io::ArrayFile& file);

/// The entry that `asked` names, or else the usual one for the labels of `images`. Empty if none.
std::string labels_key(const io::ArrayFile& file, const std::string& images,
                       const std::string& asked);

/// Where the labels of the images at `place`, a path or a key, usually are.
std::vector<std::string> usual_labels(const std::string& place, const std::string& ending);

/// With the last `from` of its own name replaced.
std::string renamed(std::string path, std::string_view from, std::string_view to);

}  // namespace tapegrad::train
