#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tapegrad::io {

inline constexpr size_t max_json_depth = 64;
inline constexpr int64_t max_json_values = int64_t{1} << 20;
inline constexpr int64_t max_json_file_bytes = int64_t{16} << 20;

/// A JSON value that is read strictly: every error names the file and the key.
///
///     const Json config = Json::read(path);
///     config.read("layers", options.layers);  // keeps the default if the key is absent
///     config.ignore({"_class_name"});
///     config.reject_unknown_keys();
///
///     Json::object({{"step", 3}, {"names", names}}).dump();
class Json {
 public:
  /// null.
  Json();
  Json(bool value);
  Json(int64_t value);
  Json(uint64_t value);
  Json(int value) : Json(int64_t{value}) {}
  /// What is not finite is written as null.
  Json(double value);
  Json(std::string_view value);
  Json(const std::string& value) : Json(std::string_view(value)) {}
  Json(const char* value) : Json(std::string_view(value)) {}
  template <class T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  template <class T>
  Json(const std::vector<T>& values) : Json(list()) {
    for (const T& value : values) push_back(value);
  }

  static Json list(std::initializer_list<Json> items = {});
  /// Keys keep their order.
  static Json object(std::initializer_list<std::pair<std::string_view, Json>> members = {});

  /// `source` is what errors call the text. A byte-order mark and Python's Infinity are fine; a
  /// repeated key is not.
  static Json parse(std::string_view text, const std::string& source);
  static Json read(const std::string& path);

  /// What errors call it: the file, for one that was read.
  const std::string& source() const;

  bool is_null() const;
  bool is_bool() const;
  bool is_number() const;
  bool is_string() const;
  bool is_list() const;
  bool is_object() const;

  /// T is bool, an integer, a float, std::string, Json, or a vector or optional of these.
  template <class T>
  T as() const {
    T value{};
    into(value);
    return value;
  }
  std::vector<Json> items() const;
  std::vector<std::pair<std::string, Json>> members() const;

  // Asking for a key in any of these ways makes it known to this object and its copies.

  bool has(std::string_view key) const;
  /// The key must be there.
  Json operator[](std::string_view key) const;
  template <class T>
  T get(std::string_view key) const {
    return (*this)[key].as<T>();
  }
  template <class T>
  T get(std::string_view key, T fallback) const {
    read(key, fallback);
    return fallback;
  }
  /// Leaves `field` as it is if the key is absent.
  template <class T>
  void read(std::string_view key, T& field) const {
    if (has(key)) field = get<T>(key);
  }
  void ignore(std::initializer_list<std::string_view> keys) const;

  /// Fails if this object has keys that nobody asked for, naming them and what may have been meant.
  void reject_unknown_keys() const;
  /// Fails with `FILE: "key" must be <expected>, but is <this value>`.
  [[noreturn]] void reject(std::string_view expected) const;

  /// These leave copies of the value as they are.
  Json& set(std::string_view key, const Json& value);
  Json& push_back(const Json& value);

  /// One line, or indented. Bytes that are not UTF-8 become U+FFFD.
  std::string dump(int indent = -1) const;
  /// Indented, and atomically.
  void write(const std::string& path) const;

  bool operator==(const Json& other) const;

 private:
  struct Origin;
  /// Reaches the parser's value, whose type this header does not name.
  struct Tree;

  Json(std::shared_ptr<const void> value, const std::string& source, const std::string& path);

  void into(bool& value) const;
  void into(int& value) const;
  void into(int64_t& value) const;
  void into(uint64_t& value) const;
  void into(float& value) const;
  void into(double& value) const;
  void into(std::string& value) const;
  void into(Json& value) const { value = *this; }
  template <class T>
  void into(std::optional<T>& value) const {
    if (!is_null()) value = as<T>();
  }
  template <class T>
  void into(std::vector<T>& values) const {
    for (const Json& item : items()) values.push_back(item.as<T>());
  }

  std::shared_ptr<const void> value_;
  std::shared_ptr<Origin> origin_;
};

}  // namespace tapegrad::io

namespace tapegrad {

using io::Json;

}  // namespace tapegrad
