#pragma once

#include <string>

#include "tapegrad/io/json.h"

namespace tapegrad::io {

/// A TOML file of keys with plain values: text, numbers, true and false.
Json read_toml(const std::string& path);

/// `key = value`, with a line break. A whole number too large for TOML becomes text.
std::string toml_line(const std::string& key, const Json& value);

}  // namespace tapegrad::io
