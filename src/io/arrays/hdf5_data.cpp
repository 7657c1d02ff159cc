#include "io/arrays/hdf5_data.h"

#include <algorithm>
#include <array>

#include "core/arithmetic.h"
#include "core/check.h"
#include "io/file.h"

namespace tapegrad::io::hdf5 {
namespace {

using Sizes = std::array<hsize_t, max_rank>;

Shape shape_of(const Access& access, hid_t space) {
  if (H5Sget_simple_extent_type(space) == H5S_NULL) return {0};
  const int rank = access.check(H5Sget_simple_extent_ndims(space));
  require(rank <= max_rank, "{}: has {} dimensions, but the limit is {}", access.subject(), rank,
          max_rank);
  Sizes sizes{};
  access.check(H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
  const Shape shape = std::vector<int64_t>(sizes.begin(), sizes.begin() + rank);
  checked_bytes(access.subject(), shape, 1);
  return shape;
}

void require_built_in_filters(const Access& access, hid_t creation) {
  for (int i = 0; i < access.check(H5Pget_nfilters(creation)); ++i) {
    const H5Z_filter_t filter =
        access.check(H5Pget_filter2(creation, i, nullptr, nullptr, nullptr, 0, nullptr, nullptr));
    require(
        filter == H5Z_FILTER_DEFLATE || filter == H5Z_FILTER_SHUFFLE ||
            filter == H5Z_FILTER_FLETCHER32 || filter == H5Z_FILTER_SZIP || filter == lzf_filter,
        "{}: needs filter {}, and no plug-in is ever loaded; store it plain, with gzip or with LZF",
        access.subject(), filter);
    if (filter == lzf_filter) register_lzf(access);
  }
}

class DataSet final : public StoredArray {
 public:
  DataSet(const Access& access, Handle data_set, Handle type, const Shape& shape, Dtype dtype)
      : StoredArray(shape, dtype),
        subject_(access.subject()),
        data_set_(std::move(data_set)),
        type_(std::move(type)) {}

  Array read() const override {
    Array array = allocate(subject_, shape(), dtype());
    if (array.numel() == 0) return array;
    const Access access(subject_);
    access.check(H5Dread(data_set_, type_, H5S_ALL, H5S_ALL, H5P_DEFAULT, array.bytes()));
    return array;
  }

  Array read_rows(int64_t first, int64_t count) const override {
    Array rows = allocate(subject_, rows_shape(first, count), dtype());
    if (rows.numel() == 0) return rows;
    const Sizes start = {static_cast<hsize_t>(first)};
    Sizes sizes{};
    std::ranges::copy(rows.shape(), sizes.begin());
    const Access access(subject_);
    const Handle to = access.own(H5Screate_simple(rows.dim(), sizes.data(), nullptr));
    const Handle from = access.own(H5Dget_space(data_set_));
    access.check(
        H5Sselect_hyperslab(from, H5S_SELECT_SET, start.data(), nullptr, sizes.data(), nullptr));
    access.check(H5Dread(data_set_, type_, to, from, H5P_DEFAULT, rows.bytes()));
    return rows;
  }

 private:
  std::string subject_;
  Handle data_set_;
  Handle type_;
};

}  // namespace

Shape own_shape(const Access& access, hid_t data_set) {
  require(H5Pget_layout(access.own(H5Dget_create_plist(data_set))) != H5D_VIRTUAL,
          "{}: is a virtual data set, and no other file is ever read", access.subject());
  return shape_of(access, access.own(H5Dget_space(data_set)));
}

void require_self_contained(const Access& access, hid_t data_set, int64_t file_bytes) {
  const Shape shape = own_shape(access, data_set);
  const Handle creation = access.own(H5Dget_create_plist(data_set));
  require(H5Pget_external_count(creation) == 0,
          "{}: is in external storage, and no other file is ever read", access.subject());
  require_built_in_filters(access, creation);

  int64_t pieces = shape.numel();
  if (H5Pget_layout(creation) == H5D_CHUNKED) {
    Sizes chunk{};
    access.check(H5Pget_chunk(creation, max_rank, chunk.data()));
    pieces = 1;
    for (int i = 0; i < shape.size(); ++i) {
      pieces *= ceil_div(shape[i], std::max<int64_t>(static_cast<int64_t>(chunk[i]), 1));
    }
  }
  // Each element, or each compressed chunk, takes at least a byte once it has been written.
  require(pieces <= file_bytes, "{}: has shape {}, but a file of {} bytes cannot hold that much",
          access.subject(), shape, file_bytes);
}

std::optional<Dtype> dtype_for(hid_t type) {
  const H5T_class_t kind = H5Tget_class(type);
  const size_t size = H5Tget_size(type);
  if (size > sizeof(int64_t)) return std::nullopt;
  // h5py stores booleans as an enumeration.
  if (kind == H5T_ENUM && size == 1) return uint8;
  if (kind == H5T_INTEGER) return size == 1 && H5Tget_sign(type) == H5T_SGN_NONE ? uint8 : int64;
  if (kind != H5T_FLOAT) return std::nullopt;
  if (size == 2) return H5Tget_ebias(type) == 15 ? float16 : bfloat16;
  return size == 4 ? float32 : float64;
}

std::shared_ptr<const StoredArray> stored_array(const Access& access, Handle data_set) {
  Handle type = access.own(H5Dget_type(data_set));
  const std::optional<Dtype> dtype = dtype_for(type);
  require(dtype, "{}: does not hold plain numbers", access.subject());
  if (H5Tget_class(type) != H5T_ENUM) type = access.type(*dtype);
  const Shape shape = shape_of(access, access.own(H5Dget_space(data_set)));
  return std::make_shared<DataSet>(access, std::move(data_set), std::move(type), shape, *dtype);
}

std::vector<std::string> read_strings(const Access& access, hid_t type, hid_t space,
                                      const std::function<herr_t(hid_t, void*)>& read) {
  require(H5Tget_class(type) == H5T_STRING, "{}: does not hold text", access.subject());
  const int64_t count = shape_of(access, space).numel();
  const auto width = static_cast<int64_t>(H5Tget_size(type));
  const auto footprint = width + static_cast<int64_t>(sizeof(std::string));
  require_memory(access.subject(), checked_bytes(access.subject(), {count, footprint}, 2));
  std::vector<std::string> strings;
  if (count == 0) return strings;

  if (access.check(H5Tis_variable_str(type)) > 0) {
    std::vector<char*> pointers(count);
    access.check(read(type, static_cast<void*>(pointers.data())));
    for (char* pointer : pointers) {
      strings.emplace_back(pointer != nullptr ? pointer : "");
      H5free_memory(pointer);
    }
    return strings;
  }
  std::string padded(count * width, '\0');
  access.check(read(type, padded.data()));
  for (int64_t i = 0; i < count; ++i) {
    const auto one = std::string_view(padded).substr(i * width, width);
    const bool terminated = H5Tget_strpad(type) == H5T_STR_NULLTERM;
    strings.emplace_back(
        one.substr(0, terminated ? one.find('\0') : one.find_last_not_of('\0') + 1));
  }
  return strings;
}

}  // namespace tapegrad::io::hdf5
