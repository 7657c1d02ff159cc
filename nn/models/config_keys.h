#pragma once

#include <algorithm>

#include "core/check.h"
#include "tapegrad/core/shape.h"
#include "tapegrad/io/json.h"

// What reading configs shares.
namespace tapegrad::nn {

inline int64_t bounded(const Json& value, int64_t least, int64_t most) {
  const auto number = value.as<int64_t>();
  if (number < least || number > most) value.reject(text("from {} to {}", least, most));
  return number;
}

/// For a key of another program that has one supported meaning.
inline void accept_only(const Json& json, std::string_view key,
                        std::initializer_list<Json> values) {
  if (json.has(key) && std::ranges::count(values, json[key]) == 0) {
    json[key].reject(values.begin()->dump() + " (nothing else is supported)");
  }
}

inline Dims read_sample_size(const Json& size) {
  if (size.is_null()) return {};
  if (!size.is_list()) return size.as<int64_t>();
  if (size.items().size() != 2) size.reject("a number, or a height and a width");
  return Shape(size.as<std::vector<int64_t>>());
}

/// Fails if there are keys that nobody has asked for, apart from the notes that diffusers adds.
inline void reject_other_keys(const Json& json) {
  // EMAModel notes how it averaged the weights.
  json.ignore({"decay", "inv_gamma", "min_decay", "optimization_step", "power", "update_after_step",
               "use_ema_warmup"});
  for (const auto& [key, value] : json.members()) {
    if (key.starts_with('_')) json.ignore({key});
  }
  json.reject_unknown_keys();
}

/// The resolved config, with `source` named in its errors.
template <class Config>
Config resolved_in(const std::string& source, const Config& config) {
  try {
    return config.resolved();
  } catch (const Error& error) {
    fail("{}: {}", source, error.what());
  }
}

}  // namespace tapegrad::nn
