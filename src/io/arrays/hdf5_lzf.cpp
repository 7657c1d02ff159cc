#include <lzf.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "io/arrays/hdf5_data.h"

namespace tapegrad::io::hdf5 {
namespace {

/// Replaces a chunk by what it unpacks to, and returns the size of that, or 0 if it is damaged.
size_t unpack_lzf(unsigned flags, size_t parameter_count, const unsigned* parameters, size_t bytes,
                  size_t* capacity, void** chunk) {
  if ((flags & H5Z_FLAG_REVERSE) == 0 || bytes == 0) return 0;
  constexpr size_t best_ratio = 88;
  const size_t most = std::min<size_t>(bytes * best_ratio, UINT_MAX);
  // h5py notes the size of a chunk. A filter before this one may have added to it.
  const size_t least = parameter_count >= 3 ? parameters[2] : 0;
  for (size_t room = std::min(std::max(least, bytes), most);; room = std::min(2 * room, most)) {
    void* unpacked = H5allocate_memory(room, false);
    if (unpacked == nullptr) return 0;
    errno = 0;
    const size_t size = lzf_decompress(*chunk, bytes, unpacked, room);
    const bool needs_room = errno == E2BIG;
    if (size > 0 && size >= least) {
      H5free_memory(std::exchange(*chunk, unpacked));
      *capacity = room;
      return size;
    }
    H5free_memory(unpacked);
    if (!needs_room || room == most) return 0;
  }
}

}  // namespace

void register_lzf(const Access& access) {
  // A program around us may have its own, which also packs. H5Zfilter_avail would look for
  // plug-ins.
  unsigned abilities = 0;
  if (H5Zget_filter_info(lzf_filter, &abilities) >= 0) return;
  const H5Z_class2_t filter = {.version = H5Z_CLASS_T_VERS,
                               .id = lzf_filter,
                               .encoder_present = 0,
                               .decoder_present = 1,
                               .name = "lzf",
                               .can_apply = nullptr,
                               .set_local = nullptr,
                               .filter = unpack_lzf};
  access.check(H5Zregister(&filter));
}

}  // namespace tapegrad::io::hdf5
