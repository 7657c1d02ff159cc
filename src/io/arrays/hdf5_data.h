#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/arrays/hdf5_library.h"
#include "io/arrays/stored_array.h"

// The values of HDF5 data sets and attributes.

namespace tapegrad::io::hdf5 {

/// Fails for a virtual data set, which would open its sources to find that.
Shape own_shape(const Access& access, hid_t data_set);

/// Fails unless reading the data set touches no other file, loads no plug-in, and takes time and
/// memory in proportion to its shape and to `file_bytes`.
void require_self_contained(const Access& access, hid_t data_set, int64_t file_bytes);

/// The filter of h5py's `compression="lzf"`, and the call that lets the library unpack it.
inline constexpr H5Z_filter_t lzf_filter = 32000;
void register_lzf(const Access& access);

/// The dtype that numbers of this type are read as, if they are numbers.
std::optional<Dtype> dtype_for(hid_t type);

std::shared_ptr<const StoredArray> stored_array(const Access& access, Handle data_set);

/// Strings of fixed or variable length. `read` fills a buffer with elements of the type it is
/// given.
std::vector<std::string> read_strings(const Access& access, hid_t type, hid_t space,
                                      const std::function<herr_t(hid_t, void*)>& read);

}  // namespace tapegrad::io::hdf5
