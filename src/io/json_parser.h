#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace tapegrad::io {

/// Parses within the limits of json.h, in time that is linear in the text.
nlohmann::ordered_json parse_json(std::string_view text, const std::string& source);

}  // namespace tapegrad::io
