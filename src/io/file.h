#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tapegrad/core/array.h"
#include "tapegrad/io/paths.h"

// Everything in io/ reads and writes row-major arrays on the CPU. Its errors start with the path.

namespace tapegrad::io {

/// Of ASCII letters.
std::string lower_case(std::string_view text);

/// One spelling for what reads the same (NFKC): macOS stores an accent apart from its letter, and
/// web pages bring no-break spaces. Bytes that are not UTF-8 leave the text as it is.
std::string normalized(const std::string& text);

/// Fails, naming `what`, unless the machine has `bytes` to spare.
void require_memory(std::string_view what, int64_t bytes);

/// The bytes of a shape that comes from a file, with elements of at most 8. It fails on overflow.
int64_t checked_bytes(std::string_view what, const Shape& shape, int64_t element_bytes);

/// Array::empty for a shape that comes from a file: it fails if the memory is not there.
Array allocate(std::string_view what, const Shape& shape, Dtype dtype);

/// The memory of an array that is to be written to `what`. It must be row-major and on the CPU.
std::string_view bytes_of(std::string_view what, const Array& array);

/// A regular file, open for reading. Many threads may read at once.
class InputFile {
 public:
  explicit InputFile(const std::string& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  /// The path, escaped for messages.
  const std::string& name() const { return name_; }
  int64_t size() const { return size_; }
  int descriptor() const { return descriptor_; }

  /// These fail if the file ends too soon.
  void require_range(int64_t offset, int64_t count) const;
  void read(int64_t offset, int64_t count, void* destination) const;
  std::string read(int64_t offset, int64_t count) const;

  /// The first `count` bytes, or all that there are.
  std::string head(int64_t count) const { return read(0, count < size_ ? count : size_); }

 private:
  std::string name_;
  int descriptor_;
  int64_t size_ = 0;
};

/// Writes beside `path` and takes its place on commit, so that a reader, a crash or a full disk
/// sees all of the old file or all of the new. The folder must exist.
class AtomicFile {
 public:
  explicit AtomicFile(const std::string& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  const std::string& name() const { return name_; }
  int descriptor() const { return descriptor_; }

  void write(std::string_view bytes);
  void commit();

 private:
  void check(bool succeeded) const;
  bool claim_temporary();

  std::string name_;
  std::string target_;
  std::string temporary_;
  int descriptor_ = -1;
};

/// A whole file, which may have at most `limit` bytes.
std::string read_file(const std::string& path, int64_t limit = int64_t{1} << 30);

/// Replaces a file atomically.
void write_file(const std::string& path, std::string_view bytes);

}  // namespace tapegrad::io
