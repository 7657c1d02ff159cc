#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "core/check.h"
#include "io/arrays/hdf5.h"
#include "io/arrays/hdf5_library.h"
#include "io/file.h"

namespace tapegrad::io {
namespace {

using hdf5::Access;
using hdf5::Handle;

/// A file's bytes. realloc grows a large block without holding it twice, as a vector would.
struct Image {
  std::unique_ptr<char, decltype(&std::free)> bytes{nullptr, std::free};
  size_t size = 0;

  void* resize(size_t wanted) {
    auto* moved = static_cast<char*>(std::realloc(bytes.get(), std::max<size_t>(wanted, 1)));
    if (moved == nullptr) return nullptr;
    std::ignore = bytes.release();
    bytes.reset(moved);
    size = wanted;
    return moved;
  }
};

/// Makes the library keep the file in `image`. It then never meets a full disk, from which version
/// 1.10 does not recover. (H5Fget_file_image would hand out a superblock with a stale checksum.)
H5FD_file_image_callbacks_t keep_in(Image& image) {
  H5FD_file_image_callbacks_t callbacks{};
  callbacks.image_realloc = [](void*, size_t size, H5FD_file_image_op_t, void* data) {
    return static_cast<Image*>(data)->resize(size);
  };
  callbacks.image_free = [](void*, H5FD_file_image_op_t, void*) { return 0; };
  callbacks.udata_copy = [](void* data) { return data; };
  callbacks.udata_free = [](void*) { return 0; };
  callbacks.udata = &image;
  return callbacks;
}

/// Without times, the same contents give the same bytes.
Handle timeless(const Access& access, hid_t kind) {
  Handle options = access.own(H5Pcreate(kind));
  access.check(H5Pset_obj_track_times(options, false));
  return options;
}

/// Only chunks can have a checksum of their own. Scalars and empty arrays cannot be chunked, so
/// they go into their header, which has one too.
Handle checksummed(const Access& access, std::vector<hsize_t> chunk, size_t bytes) {
  Handle options = timeless(access, H5P_DATASET_CREATE);
  if (chunk.empty() || bytes == 0) {
    access.check(H5Pset_layout(options, H5D_COMPACT));
    return options;
  }
  constexpr size_t chunk_bytes = size_t{128} << 10U;
  for (hsize_t& size : chunk) {
    const size_t slice_bytes = bytes / size;
    const hsize_t pieces = std::min<hsize_t>(((bytes - 1) / chunk_bytes) + 1, size);
    size = ((size - 1) / pieces) + 1;
    if (size > 1) break;
    bytes = slice_bytes;
  }
  access.check(H5Pset_chunk(options, static_cast<int>(chunk.size()), chunk.data()));
  access.check(H5Pset_fletcher32(options));
  return options;
}

/// Strings of variable length would lie in a heap that has no checksum.
Handle string_type(const Access& access, size_t width) {
  Handle type = access.own(H5Tcopy(H5T_C_S1));
  access.check(H5Tset_size(type, width));
  access.check(H5Tset_strpad(type, H5T_STR_NULLPAD));
  access.check(H5Tset_cset(type, H5T_CSET_UTF8));
  return type;
}

}  // namespace

struct Hdf5Writer::File {
  std::string path;
  Image image;
  Handle id;

  Access access(const std::string& object) const {
    require(id >= 0, "{}: has been committed already", escaped(path));
    return Access(hdf5::subject(escaped(path), object));
  }

  /// Opens an object, making it and its parents as groups if they are not there.
  Handle object(const Access& access, const std::string& name) const {
    Handle current = access.own(H5Oopen(id, "/", H5P_DEFAULT));
    for (size_t begin = name.starts_with('/') ? 1 : 0; begin < name.size();) {
      const std::string part = name.substr(begin, name.find('/', begin) - begin);
      begin += part.size() + 1;
      current = has_member(access, current, part)
                    ? access.own(H5Oopen(current, part.c_str(), H5P_DEFAULT))
                    : access.own(H5Gcreate2(current, part.c_str(), H5P_DEFAULT,
                                            timeless(access, H5P_GROUP_CREATE), H5P_DEFAULT));
    }
    return current;
  }

  static bool has_member(const Access& access, hid_t group, const std::string& part) {
    require(!part.empty() && part != "." && part.find('\0') == std::string::npos,
            R"({}: in HDF5, no part of a name can be empty or ".", or hold a zero byte)",
            access.subject());
    require(H5Iget_type(group) == H5I_GROUP, "{}: the start of this name is an array's",
            access.subject());
    return access.check(H5Lexists(group, part.c_str(), H5P_DEFAULT)) > 0;
  }

  void write(const Access& access, const std::string& name, hid_t type, const Shape& shape,
             std::string_view bytes) const {
    const size_t last_part = name.rfind('/') + 1;
    const Handle group = object(access, name.substr(0, last_part));
    const std::string leaf = name.substr(last_part);
    require(!has_member(access, group, leaf), "{}: the name is taken", access.subject());
    const std::vector<hsize_t> sizes(shape.begin(), shape.end());
    const Handle space = access.own(H5Screate_simple(shape.size(), sizes.data(), nullptr));
    const Handle data =
        access.own(H5Dcreate2(group, leaf.c_str(), type, space, H5P_DEFAULT,
                              checksummed(access, sizes, bytes.size()), H5P_DEFAULT));
    if (bytes.empty()) return;
    access.check(H5Dwrite(data, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, bytes.data()));
    // Closing would write the last chunks too, but could not report a failure.
    access.check(H5Dflush(data));
  }

  void set(const Access& access, const std::string& owner_name, const std::string& name, hid_t type,
           const void* value) const {
    require(!name.empty() && name.find('\0') == std::string::npos,
            "{}: an attribute's name cannot be empty or hold a zero byte", access.subject());
    const Handle owner = object(access, owner_name);
    if (access.check(H5Aexists(owner, name.c_str())) > 0)
      access.check(H5Adelete(owner, name.c_str()));
    const Handle space = access.own(H5Screate(H5S_SCALAR));
    const Handle attribute =
        access.own(H5Acreate2(owner, name.c_str(), type, space, H5P_DEFAULT, H5P_DEFAULT));
    access.check(H5Awrite(attribute, type, value));
  }
};

Hdf5Writer::Hdf5Writer(const std::string& path) : file_(std::make_unique<File>()) {
  file_->path = path;
  const Access access(escaped(path));
  const Handle options = access.own(H5Pcreate(H5P_FILE_ACCESS));
  access.check(H5Pset_fapl_core(options, 1, false));
  H5FD_file_image_callbacks_t callbacks = keep_in(file_->image);
  access.check(H5Pset_file_image_callbacks(options, &callbacks));
  // The format of 1.10 has checksums on headers and on the indexes of chunks.
  access.check(H5Pset_libver_bounds(options, H5F_LIBVER_V110, H5F_LIBVER_V110));
  // The library tells files apart by name, and would first load a real file of that name.
  const std::string nowhere = text("/dev/null/{}", static_cast<const void*>(file_.get()));
  file_->id = access.own(
      H5Fcreate(nowhere.c_str(), H5F_ACC_TRUNC, timeless(access, H5P_FILE_CREATE), options));
}

Hdf5Writer::~Hdf5Writer() = default;

void Hdf5Writer::write(const std::string& name, const Array& array) {
  const Access access = file_->access(name);
  const std::string_view bytes = bytes_of(access.subject(), array);
  file_->write(access, name, access.type(array.dtype()), array.shape(), bytes);
}

void Hdf5Writer::write_all(const std::string& group, const Arrays& arrays) {
  file_->object(file_->access(group), group);
  const std::string prefix = group.ends_with('/') ? group : group + "/";
  for (const auto& [name, array] : arrays) write(prefix + name, array);
}

void Hdf5Writer::write_strings(const std::string& name, const std::vector<std::string>& strings) {
  size_t width = 1;
  for (const std::string& one : strings) width = std::max(width, one.size());
  std::string padded;
  for (const std::string& one : strings) padded.append(one).append(width - one.size(), '\0');
  const Access access = file_->access(name);
  const auto count = static_cast<int64_t>(strings.size());
  file_->write(access, name, string_type(access, width), {count}, padded);
}

void Hdf5Writer::set_integer_attribute(const std::string& object, const std::string& name,
                                       int64_t value) {
  const Access access = file_->access(object);
  file_->set(access, object, name, access.type(int64), &value);
}

void Hdf5Writer::set_number_attribute(const std::string& object, const std::string& name,
                                      double value) {
  const Access access = file_->access(object);
  file_->set(access, object, name, access.type(float64), &value);
}

void Hdf5Writer::set_text_attribute(const std::string& object, const std::string& name,
                                    const std::string& value) {
  const Access access = file_->access(object);
  file_->set(access, object, name, string_type(access, std::max<size_t>(value.size(), 1)),
             value.c_str());
}

void Hdf5Writer::commit() {
  {
    const Access access = file_->access("/");
    access.check(H5Fflush(file_->id, H5F_SCOPE_LOCAL));
    file_->id = Handle();
  }
  write_file(file_->path, {file_->image.bytes.get(), file_->image.size});
}

}  // namespace tapegrad::io
