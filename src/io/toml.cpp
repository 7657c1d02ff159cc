#include "io/toml.h"

#include <toml++/toml.h>

#include <cmath>
#include <sstream>

#include "core/check.h"
#include "io/file.h"
#include "io/text.h"

namespace tapegrad::io {

Json read_toml(const std::string& path) {
  toml::table table;
  try {
    table = toml::parse(read_text(path));
  } catch (const toml::parse_error& error) {
    fail("{}:{}: is not TOML: {}", escaped(path), error.source().begin.line,
         escaped(error.description()));
  }
  Json values = Json::object();
  for (const auto& [key, node] : table) {
    Json value;
    if (node.is_string()) value = node.ref<std::string>();
    if (node.is_boolean()) value = node.ref<bool>();
    if (node.is_integer()) value = node.ref<int64_t>();
    if (node.is_floating_point() && std::isfinite(node.ref<double>())) value = node.ref<double>();
    require(!value.is_null(), "{}:{}: \"{}\" must be text, a finite number, true or false{}",
            escaped(path), node.source().begin.line, escaped(key.str()),
            node.is_table() ? ", and the file has no sections" : "");
    values.set(key.str(), value);
  }
  return values;
}

std::string toml_line(const std::string& key, const Json& value) {
  // As JSON has it, in which all is UTF-8 and a number is as short as it can be.
  const std::string plain = value.dump();
  const bool is_huge = value.is_number() && plain.find_first_of(".e") == std::string::npos &&
                       value.as<double>() >= 0x1p63;
  if (value.is_bool() || (value.is_number() && !is_huge)) return text("{} = {}\n", key, plain);
  const toml::value quoted(value.is_string() ? Json::parse(plain, key).as<std::string>() : plain);
  std::ostringstream line;
  line << key << " = " << toml::toml_formatter(quoted, toml::format_flags::allow_unicode_strings)
       << '\n';
  return line.str();
}

}  // namespace tapegrad::io
