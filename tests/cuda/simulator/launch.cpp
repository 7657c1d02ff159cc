// How nvcc's host code makes its kernels known, and their launch on the interpreter.

#include <cxxabi.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

#include "cuda/simulator/queue.h"
#include "tapegrad/core/error.h"

namespace {

struct Registry {
  std::mutex mutex;
  const void* fat_binary = nullptr;
  std::map<const void*, std::string> names;
};

Registry& registry() {
  static auto* const only = new Registry;
  return *only;
}

/// A fault ends the process, so that no test can take it for an error that it expects.
template <class Function>
auto or_abort(const std::string& kernel, const Function& function) {
  try {
    return function();
  } catch (const tapegrad::Error& error) {
    std::fprintf(stderr, "the simulated GPU stopped: %s, in %s\n", error.what(), kernel.c_str());
    std::abort();
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
cudaError_t cudaLaunchKernel(const void* function, dim3 blocks, dim3 threads, void** arguments,
                             size_t /*shared_bytes*/, cudaStream_t stream) {
  const std::string& name = registry().names.at(function);
  const std::unique_ptr<char, void (*)(void*)> readable(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  const std::string label = readable ? readable.get() : name;
  ptx::Kernel* kernel = or_abort(label, [&] {
    static auto* const module = new ptx::Module(registry().fat_binary);
    const std::scoped_lock lock(registry().mutex);
    return &module->kernel(name);
  });
  ptx::Launch launch = {
      blocks.x, threads.x, {}, simulator::allocation_at, simulator::runs_backwards()};
  for (const std::span<std::byte> parameter : kernel->parameters) {
    const auto* bytes = static_cast<const std::byte*>(*arguments++);
    launch.arguments.emplace_back(bytes, bytes + parameter.size());
  }
  simulator::enqueue(
      stream, {[=] { return or_abort(label, [&] { return ptx::run(*kernel, launch); }); }, label});
  return cudaSuccess;
}

extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  registry().fat_binary = static_cast<void**>(wrapper)[1];
  return static_cast<void**>(wrapper);
}

void __cudaRegisterFunction(void** /*binary*/, const char* function, char* /*device_function*/,
                            const char* name) {
  registry().names[function] = name;
}

void __cudaRegisterFatBinaryEnd(void** /*binary*/) {}
void __cudaUnregisterFatBinary(void** /*binary*/) {}

// Only a launch with <<< >>> would call these.
void __cudaGetKernel() { std::abort(); }
void __cudaLaunchKernel() { std::abort(); }
void __cudaPopCallConfiguration() { std::abort(); }
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
