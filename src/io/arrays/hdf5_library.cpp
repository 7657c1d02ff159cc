#include "io/arrays/hdf5_library.h"

#include <cstdlib>

#include "core/check.h"
#include "io/file.h"

namespace tapegrad::io::hdf5 {
namespace {

std::recursive_mutex library_mutex;

herr_t append_cause(unsigned /*depth*/, const H5E_error2_t* error, void* causes) {
  if (error->desc != nullptr) static_cast<std::string*>(causes)->append(error->desc).append("\n");
  return 0;
}

}  // namespace

Handle::~Handle() {
  if (id_ < 0) return;
  const Access access;
  H5Idec_ref(id_);
}

Access::Access(std::string subject) : lock_(library_mutex), subject_(std::move(subject)) {
  H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

Access::~Access() { H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_); }

void Access::report() const {
  std::string causes;
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, append_cause, &causes);
  // The library leaks on some damage, and would end the program with "infinite loop closing
  // library".
  [[maybe_unused]] static const int quiet_exit =
      std::atexit([] { H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr); });
  const auto mentions = [&](const char* words) { return causes.find(words) != std::string::npos; };
  require(!mentions("checksum"), "{}: is damaged: a checksum does not match", subject_);
  require(!mentions("truncated"), "{}: is damaged: the file is truncated", subject_);
  require(!mentions("user-defined link"), "{}: is an external link, and no other file is ever read",
          subject_);
  fail("{}: is damaged or not usable: {}", subject_, escaped(causes.substr(0, causes.find('\n'))));
}

Handle Access::type(Dtype dtype) const {
  if (dtype == float64) return own(H5Tcopy(H5T_NATIVE_DOUBLE));
  if (dtype == int64) return own(H5Tcopy(H5T_NATIVE_INT64));
  if (dtype == uint8) return own(H5Tcopy(H5T_NATIVE_UINT8));
  Handle type = own(H5Tcopy(H5T_NATIVE_FLOAT));
  if (is_half(dtype)) {
    const size_t mantissa = dtype == float16 ? 10 : 7;
    const size_t exponent = 15 - mantissa;
    check(H5Tset_fields(type, 15, mantissa, exponent, 0, mantissa));
    check(H5Tset_size(type, 2));
    check(H5Tset_ebias(type, (size_t{1} << (exponent - 1)) - 1));
  }
  return type;
}

std::string subject(const std::string& file, std::string_view object) {
  return text(R"({}: "{}")", file, escaped(object));
}

}  // namespace tapegrad::io::hdf5
