#include "io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utf8proc.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "core/check.h"
#include "core/machine.h"

namespace tapegrad::io {
namespace {

/// The length of the printable UTF-8 character that `text` starts with, or 0.
size_t printable_length(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  if (first < 0x80) return first >= 0x20 && first != 0x7F ? 1 : 0;
  if (first < 0xC2 || first > 0xF4) return 0;
  const size_t length = 2 + (first >= 0xE0 ? 1 : 0) + (first >= 0xF0 ? 1 : 0);
  if (text.size() < length) return 0;
  uint32_t code = first & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((static_cast<uint8_t>(next) & 0xC0U) != 0x80) return 0;
    code = (code << 6U) | (static_cast<uint8_t>(next) & 0x3FU);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool reserved = code < 0xA0 || (code >= 0xD800 && code < 0xE000) || code > 0x10FFFF;
  return overlong || reserved ? 0 : length;
}

}  // namespace

std::string escaped(std::string_view name) {
  std::string result;
  while (!name.empty()) {
    const size_t length = printable_length(name);
    if (length > 0) {
      result += name.substr(0, length);
    } else {
      result += text("\\x{:02x}", static_cast<uint8_t>(name[0]));
    }
    name.remove_prefix(length > 0 ? length : 1);
  }
  return result;
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

std::string normalized(const std::string& text) {
  const std::unique_ptr<uint8_t, void (*)(void*)> result(
      utf8proc_NFKC(reinterpret_cast<const uint8_t*>(text.c_str())), std::free);
  return result ? reinterpret_cast<const char*>(result.get()) : text;
}

std::string extension(std::string_view path) {
  const size_t dot = path.find_last_of("./");
  return dot == std::string_view::npos || path[dot] != '.' ? "" : lower_case(path.substr(dot));
}

void require_memory(std::string_view what, int64_t bytes) {
  // Asking the system takes longer than making a small array.
  if (bytes < int64_t{16} << 20) return;
  const int64_t available = available_memory();
  require(bytes <= available, "{}: needs {} MiB of memory, but {} MiB are available", what,
          bytes >> 20, available >> 20);
}

int64_t checked_bytes(std::string_view what, const Shape& shape, int64_t element_bytes) {
  try {
    return shape.numel() * element_bytes;
  } catch (const Error& error) {
    fail("{}: {}", what, error.what());
  }
}

Array allocate(std::string_view what, const Shape& shape, Dtype dtype) {
  require_memory(what, checked_bytes(what, shape, size_of(dtype)));
  return Array::empty(shape, dtype);
}

std::string_view bytes_of(std::string_view what, const Array& array) {
  require(array && array.device() == cpu && (array.numel() == 0 || array.is_contiguous()),
          "{}: can write only an array that is defined, row-major and on the CPU", what);
  return {reinterpret_cast<const char*>(array.bytes()),
          static_cast<size_t>(array.numel() * size_of(array.dtype()))};
}

// Without O_NONBLOCK, opening a named pipe would wait for ever.
InputFile::InputFile(const std::string& path)
    : name_(escaped(path)), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail("{}: cannot be read: {}", name_, std::strerror(errno));
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail("{}: expected a file, but this is {}", name_,
         S_ISDIR(status.st_mode) ? "a folder" : "a device or a pipe");
  }
  size_ = status.st_size;
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::require_range(int64_t offset, int64_t count) const {
  require(offset >= 0 && count >= 0 && count <= size_ - offset,
          "{}: is truncated: it has {} bytes, but {} are needed from byte {} on", name_, size_,
          count, offset);
}

void InputFile::read(int64_t offset, int64_t count, void* destination) const {
  require_range(offset, count);
  for (int64_t done = 0; done < count;) {
    const int64_t got =
        pread(descriptor_, static_cast<char*>(destination) + done, count - done, offset + done);
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) {
      fail("{}: cannot be read: {}", name_, got < 0 ? std::strerror(errno) : "it has shrunk");
    }
    done += got;
  }
}

std::string InputFile::read(int64_t offset, int64_t count) const {
  require_range(offset, count);
  require_memory(name_, count);
  std::string bytes(count, '\0');
  read(offset, count, bytes.data());
  return bytes;
}

std::string read_file(const std::string& path, int64_t limit) {
  const InputFile file(path);
  require(file.size() <= limit, "{}: has {} bytes, but the limit for such a file is {}",
          file.name(), file.size(), limit);
  return file.read(0, file.size());
}

}  // namespace tapegrad::io
