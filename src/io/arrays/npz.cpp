#include <zip.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "core/check.h"
#include "io/arrays/npy.h"

namespace tapegrad::io {
namespace {

struct ZipArchive {
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip{nullptr, zip_discard};
  /// libzip lets one thread at a time use an archive.
  std::mutex mutex;
};

class ZipMember {
 public:
  ZipMember(std::shared_ptr<ZipArchive> archive, std::string name, const zip_stat_t& entry)
      : archive_(std::move(archive)),
        name_(std::move(name)),
        index_(entry.index),
        size_(static_cast<int64_t>(entry.size)),
        compressed_(entry.comp_method != ZIP_CM_STORE) {}

  /// A header or a whole array is read from the start. A compressed member has no other way in, so
  /// for its rows it is unpacked into memory.
  void read(int64_t offset, int64_t count, std::byte* destination) {
    constexpr int64_t header_bytes = 4096;
    const bool from_start =
        offset <= header_bytes && (offset + count <= header_bytes || offset + count == size_);
    const std::scoped_lock lock(archive_->mutex);
    if (!from_start && compressed_ && !unpacked_) {
      const Array all = allocate(name_ + " (which would stream if not compressed)", {size_}, uint8);
      read_from_archive(0, size_, all.bytes(), true);
      unpacked_ = all;
    }
    if (unpacked_) {
      std::memcpy(destination, unpacked_.bytes() + offset, count);
    } else {
      read_from_archive(offset, count, destination, from_start);
    }
  }

 private:
  void read_from_archive(int64_t offset, int64_t count, std::byte* destination,
                         bool from_start) const {
    zip_t* zip = archive_->zip.get();
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(zip, index_, 0),
                                                                 zip_fclose);
    if (!file) fail("{}: cannot be read: {}", name_, zip_strerror(zip));
    const auto check = [&](bool succeeded) {
      if (succeeded) return;
      const bool known = zip_error_code_zip(zip_file_get_error(file.get())) != ZIP_ER_OK;
      fail("{}: is damaged: {}", name_,
           known ? zip_file_strerror(file.get()) : "its size is wrong");
    };
    const auto read = [&](void* to, int64_t bytes) {
      // libzip unpacks less than 4 GiB at once.
      constexpr int64_t piece = int64_t{1} << 30;
      for (int64_t done = 0; done < bytes; done += piece) {
        const int64_t wanted = std::min(piece, bytes - done);
        check(zip_fread(file.get(), static_cast<char*>(to) + done, wanted) == wanted);
      }
    };
    if (from_start) {
      read(std::string(offset, '\0').data(), offset);
    } else {
      check(zip_fseek(file.get(), offset, SEEK_SET) == 0);
    }
    read(destination, count);
    // The checksum is only seen at the end.
    char beyond = 0;
    if (from_start && offset + count == size_) check(zip_fread(file.get(), &beyond, 1) == 0);
  }

  std::shared_ptr<ZipArchive> archive_;
  std::string name_;
  zip_uint64_t index_;
  int64_t size_;
  bool compressed_;
  Array unpacked_;
};

}  // namespace

ArrayFile open_npz(const std::string& path) {
  const InputFile input(path);
  const auto archive = std::make_shared<ZipArchive>();
  archive->zip.reset(zip_open(path.c_str(), ZIP_RDONLY, nullptr));
  require(archive->zip, "{}: is truncated, damaged or not an npz archive", input.name());

  ArrayFile file;
  for (int64_t i = 0; i < zip_get_num_entries(archive->zip.get(), 0); ++i) {
    zip_stat_t entry;
    require(
        zip_stat_index(archive->zip.get(), i, 0, &entry) == 0 && std::in_range<int64_t>(entry.size),
        "{}: is a damaged npz archive", input.name());
    std::string key = entry.name;
    if (!key.ends_with(".npy") || key.starts_with("__MACOSX/")) continue;
    key.resize(key.size() - 4);
    const std::string name = text(R"({}: "{}")", input.name(), escaped(key));
    const auto member = std::make_shared<ZipMember>(archive, name, entry);
    try {
      add_npy(file, key,
              {name, static_cast<int64_t>(entry.size),
               [member](int64_t offset, int64_t count, std::byte* to) {
                 member->read(offset, count, to);
               }});
    } catch (const Error& error) {
      file.unreadable[key] = {error.what()};
    }
  }
  return file;
}

}  // namespace tapegrad::io
