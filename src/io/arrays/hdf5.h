#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "io/arrays/stored_array.h"

// Objects are named by their path in the file, as in "model/conv.weight". "/" is the root.

namespace tapegrad::io {

/// Whether the file starts as an HDF5 file does.
bool is_hdf5(const std::string& path);

/// Reads an HDF5 file and never any other: external links and storage, virtual data sets and
/// filter plug-ins are errors. So is a wrong checksum. Copies share the file, among threads too.
class Hdf5Reader {
 public:
  explicit Hdf5Reader(const std::string& path);

  bool has(const std::string& name) const;
  /// The names directly within a group, sorted.
  std::vector<std::string> members(const std::string& group = "/") const;

  std::shared_ptr<const StoredArray> open(const std::string& name) const;
  /// Every numeric data set in or below a group, by its path from there.
  StoredArrays open_all(const std::string& group = "/") const;
  /// All that the file holds. What `open_all` would fail on is listed as unreadable.
  ArrayFile contents() const;
  Array read(const std::string& name) const { return open(name)->read(); }
  Arrays read_all(const std::string& group = "/") const;

  std::vector<std::string> read_strings(const std::string& name) const;

  bool has_attribute(const std::string& object, const std::string& name) const;
  int64_t integer_attribute(const std::string& object, const std::string& name) const;
  double number_attribute(const std::string& object, const std::string& name) const;
  std::string text_attribute(const std::string& object, const std::string& name) const;
  /// The attributes that are single strings.
  Metadata text_attributes(const std::string& object = "/") const;

 private:
  struct File;
  std::shared_ptr<const File> file_;
};

/// Builds an HDF5 file in memory, with checksums on its data and its structure. Groups appear as
/// they are named. Nothing reaches `path` before commit, which replaces it atomically.
class Hdf5Writer {
 public:
  explicit Hdf5Writer(const std::string& path);
  Hdf5Writer(const Hdf5Writer&) = delete;
  Hdf5Writer& operator=(const Hdf5Writer&) = delete;
  ~Hdf5Writer();

  void write(const std::string& name, const Array& array);
  /// Makes the group even if there are no arrays.
  void write_all(const std::string& group, const Arrays& arrays);
  void write_strings(const std::string& name, const std::vector<std::string>& strings);

  void set_integer_attribute(const std::string& object, const std::string& name, int64_t value);
  void set_number_attribute(const std::string& object, const std::string& name, double value);
  /// HDF5 has no checksum for an attribute above 4 KB: use write_strings for what may be longer.
  void set_text_attribute(const std::string& object, const std::string& name,
                          const std::string& value);

  void commit();

 private:
  struct File;
  std::unique_ptr<File> file_;
};

}  // namespace tapegrad::io
