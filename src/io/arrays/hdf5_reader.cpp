#include <algorithm>
#include <cstring>

#include "core/check.h"
#include "io/arrays/hdf5.h"
#include "io/arrays/hdf5_data.h"
#include "io/file.h"

namespace tapegrad::io {
namespace {

using hdf5::Access;
using hdf5::Handle;
using Names = std::vector<std::string>;

herr_t refuse_external_link(const char* /*file*/, const char* /*group*/, const char* /*other_file*/,
                            const char* /*object*/, unsigned* /*flags*/, hid_t /*access*/,
                            void* /*data*/) {
  return -1;
}

template <class Info>
herr_t collect_name(hid_t /*group*/, const char* name, const Info* /*info*/, void* names) {
  // The library descends by recursion, which this limit keeps shallow.
  constexpr size_t longest_path = 1024;
  if (std::strlen(name) > longest_path) return -1;
  static_cast<Names*>(names)->emplace_back(name);
  return 0;
}

bool holds_text(const Access& access, hid_t attribute) {
  return H5Tget_class(access.own(H5Aget_type(attribute))) == H5T_STRING &&
         H5Sget_simple_extent_npoints(access.own(H5Aget_space(attribute))) == 1;
}

}  // namespace

struct Hdf5Reader::File {
  std::string name;
  int64_t bytes = 0;
  Handle links;
  Handle id;

  Access access(const std::string& object) const { return Access(hdf5::subject(name, object)); }
  Access access(const std::string& object, const std::string& attribute) const {
    return Access(text(R"({}: attribute "{}" of "{}")", name, escaped(attribute), escaped(object)));
  }

  bool has(const Access& access, const std::string& path) const {
    // H5Lexists wants all but the last part of a path to exist.
    for (size_t end = 0; end < path.size();) {
      end = std::min(path.find('/', end + 1), path.size());
      if (access.check(H5Lexists(id, path.substr(0, end).c_str(), links)) == 0) return false;
    }
    return true;
  }

  Handle object(const Access& access, const std::string& path) const {
    if (!has(access, path)) fail(R"({}: has no "{}")", name, escaped(path));
    return access.own(H5Oopen(id, path.c_str(), links));
  }

  /// It follows no soft or external link.
  Names paths_below(const std::string& group) const {
    const Access access = this->access(group);
    Names paths;
    access.check(
        H5Lvisit(object(access, group), H5_INDEX_NAME, H5_ITER_NATIVE, collect_name, &paths));
    return paths;
  }

  Handle data_set(const Access& access, const std::string& path) const {
    Handle result = object(access, path);
    require(H5Iget_type(result) == H5I_DATASET, "{}: is not a data set", access.subject());
    hdf5::require_self_contained(access, result, bytes);
    return result;
  }

  Handle attribute(const Access& access, const std::string& path, const std::string& key) const {
    const Handle owner = object(access, path);
    require(access.check(H5Aexists(owner, key.c_str())) > 0, "{}: is missing", access.subject());
    return access.own(H5Aopen(owner, key.c_str(), H5P_DEFAULT));
  }

  template <class T>
  T number(const std::string& path, const std::string& key) const {
    const Access access = this->access(path, key);
    const Handle value = attribute(access, path, key);
    const auto dtype = hdf5::dtype_for(access.own(H5Aget_type(value)));
    const bool single = H5Sget_simple_extent_npoints(access.own(H5Aget_space(value))) == 1;
    constexpr bool real = std::is_floating_point_v<T>;
    require(single && dtype && (real || !is_floating(*dtype)), "{}: must be one {}",
            access.subject(), real ? "number" : "integer");
    T result{};
    access.check(H5Aread(value, access.type(dtype_of<T>), &result));
    return result;
  }
};

bool is_hdf5(const std::string& path) {
  // The signature may follow a block of user data, whose size is a power of two.
  const InputFile file(path);
  for (int64_t at = 0; at + 8 <= file.size(); at = std::max<int64_t>(2 * at, 512)) {
    if (file.read(at, 8) == "\x89HDF\r\n\x1A\n") return true;
  }
  return false;
}

Hdf5Reader::Hdf5Reader(const std::string& path) {
  auto file = std::make_shared<File>();
  file->name = escaped(path);
  require(is_hdf5(path), "{}: is damaged or not an HDF5 file", file->name);
  const Access access(file->name);
  const Handle options = access.own(H5Pcreate(H5P_FILE_ACCESS));
  // Writers here replace files whole, and read-only or network file systems may have no locks.
  access.check(H5Pset_file_locking(options, false, true));
  file->id = access.own(H5Fopen(path.c_str(), H5F_ACC_RDONLY, options));
  file->links = access.own(H5Pcreate(H5P_LINK_ACCESS));
  access.check(H5Pset_elink_cb(file->links, refuse_external_link, nullptr));
  hsize_t bytes = 0;
  access.check(H5Fget_filesize(file->id, &bytes));
  file->bytes = static_cast<int64_t>(bytes);
  file_ = std::move(file);
}

bool Hdf5Reader::has(const std::string& name) const {
  return file_->has(file_->access(name), name);
}

Names Hdf5Reader::members(const std::string& group) const {
  const Access access = file_->access(group);
  Names names;
  access.check(H5Literate(file_->object(access, group), H5_INDEX_NAME, H5_ITER_NATIVE, nullptr,
                          collect_name, &names));
  std::ranges::sort(names);
  return names;
}

std::shared_ptr<const StoredArray> Hdf5Reader::open(const std::string& name) const {
  const Access access = file_->access(name);
  return hdf5::stored_array(access, file_->data_set(access, name));
}

StoredArrays Hdf5Reader::open_all(const std::string& group) const {
  const std::string prefix = group.ends_with('/') ? group : group + "/";
  StoredArrays arrays;
  for (const std::string& name : file_->paths_below(group)) {
    const Access access = file_->access(prefix + name);
    const Handle object = file_->object(access, prefix + name);
    if (H5Iget_type(object) == H5I_DATASET && hdf5::dtype_for(access.own(H5Dget_type(object)))) {
      arrays[name] = open(prefix + name);
    }
  }
  return arrays;
}

ArrayFile Hdf5Reader::contents() const {
  ArrayFile all = {.metadata = text_attributes()};
  for (const std::string& name : file_->paths_below("/")) {
    const Access access = file_->access(name);
    Shape shape;
    try {
      require(H5Oexists_by_name(file_->id, name.c_str(), file_->links) > 0,
              "{}: is a dangling or external link, and no other file is ever read",
              access.subject());
      const Handle object = file_->object(access, name);
      if (H5Iget_type(object) != H5I_DATASET) continue;
      const Handle type = access.own(H5Dget_type(object));
      if (H5Tget_class(type) == H5T_STRING) {
        all.texts[name] = [reader = *this, name] { return reader.read_strings(name); };
      } else if (hdf5::dtype_for(type)) {
        shape = hdf5::own_shape(access, object);
        all.arrays.emplace(name, open(name));
      }
    } catch (const Error& error) {
      all.unreadable[name] = {error.what(), shape};
    }
  }
  return all;
}

Arrays Hdf5Reader::read_all(const std::string& group) const {
  return io::read_all(file_->name, open_all(group));
}

Names Hdf5Reader::read_strings(const std::string& name) const {
  const Access access = file_->access(name);
  const Handle data = file_->data_set(access, name);
  return hdf5::read_strings(access, access.own(H5Dget_type(data)), access.own(H5Dget_space(data)),
                            [&](hid_t type, void* buffer) {
                              return H5Dread(data, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, buffer);
                            });
}

bool Hdf5Reader::has_attribute(const std::string& object, const std::string& name) const {
  const Access access = file_->access(object, name);
  return access.check(H5Aexists(file_->object(access, object), name.c_str())) > 0;
}

int64_t Hdf5Reader::integer_attribute(const std::string& object, const std::string& name) const {
  return file_->number<int64_t>(object, name);
}

double Hdf5Reader::number_attribute(const std::string& object, const std::string& name) const {
  return file_->number<double>(object, name);
}

std::string Hdf5Reader::text_attribute(const std::string& object, const std::string& name) const {
  const Access access = file_->access(object, name);
  const Handle value = file_->attribute(access, object, name);
  require(holds_text(access, value), "{}: must be one string", access.subject());
  return hdf5::read_strings(access, access.own(H5Aget_type(value)), access.own(H5Aget_space(value)),
                            [&](hid_t type, void* buffer) { return H5Aread(value, type, buffer); })
      .front();
}

Metadata Hdf5Reader::text_attributes(const std::string& object) const {
  const Access access = file_->access(object);
  Names names;
  access.check(H5Aiterate2(file_->object(access, object), H5_INDEX_NAME, H5_ITER_NATIVE, nullptr,
                           collect_name, &names));
  Metadata texts;
  for (const std::string& name : names) {
    if (holds_text(access, file_->attribute(access, object, name))) {
      texts[name] = text_attribute(object, name);
    }
  }
  return texts;
}

}  // namespace tapegrad::io
