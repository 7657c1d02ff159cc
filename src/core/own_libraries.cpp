#include "core/own_libraries.h"

#include <dlfcn.h>
#include <unistd.h>

#include "core/check.h"
#include "tapegrad/core/back_ends.h"

namespace tapegrad {
namespace {

std::string path_of(const char* back_end) {
  static constexpr char anchor = 0;
  Dl_info self{};
  dladdr(&anchor, &self);
  const std::string path = self.dli_fname;
  return text("{}libtapegrad_{}.so", path.substr(0, path.rfind('/') + 1), back_end);
}

}  // namespace

bool is_built(const char* back_end) { return access(path_of(back_end).c_str(), F_OK) == 0; }

void* load_back_end(const char* back_end, const char* needs) {
  void* library = dlopen(path_of(back_end).c_str(), RTLD_NOW);
  if (library == nullptr) {
    fail("the back end, which is built where CMake finds {}, did not load: {}", needs, dlerror());
  }
  return library;
}

}  // namespace tapegrad
