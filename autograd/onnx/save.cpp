#include <dlfcn.h>

#include <algorithm>
#include <numeric>

#include "autograd/onnx/generalise.h"
#include "autograd/onnx/tracer.h"
#include "core/arithmetic.h"
#include "core/check.h"
#include "core/own_libraries.h"
#include "io/file.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad {
namespace {

using onnx::FreeSize;

/// Each takes twice the runs.
constexpr size_t most_free_sizes = 4;

std::vector<FreeSize> free_sizes(const std::vector<OnnxInput>& inputs) {
  std::vector<FreeSize> all;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Tensor& example = inputs[i].example;
    require(example.defined(), "save_onnx: \"{}\" has no example", io::escaped(inputs[i].name));
    for (const auto& [dim, name, multiple, checked_at] : inputs[i].free) {
      const int axis = checked_dim("save_onnx", dim, example.dim());
      require(multiple >= 1, "save_onnx: a multiple must be at least 1, but is {}", multiple);
      auto size = std::ranges::find(all, name, &FreeSize::name);
      if (size == all.end()) size = all.insert(size, {name, i, axis});
      size->checked_at = std::max(size->checked_at, checked_at);
      size->multiple = std::lcm(size->multiple, multiple);
      // A size of 1 broadcasts, and code often has a short cut for it.
      size->least =
          round_up(std::max({size->least, example.size(axis), 2 * size->multiple}), size->multiple);
    }
  }
  require(all.size() <= most_free_sizes, "save_onnx: at most {} sizes can be free, but {} are",
          most_free_sizes, all.size());
  const auto is_length = [](const FreeSize& size) { return size.name != FreeDim().name; };
  for (FreeSize& size : all) {
    if (size.checked_at == 0 && is_length(size))
      size.checked_at = std::ranges::count_if(all, is_length) > 1 ? 128 : 1024;
  }
  return all;
}

/// New values within the example's range, so that whatever depends on them shows.
Tensor drawn_like(const Tensor& example, const Shape& shape, Random& random) {
  if (example.numel() == 0) return zeros(shape, example.options());
  const double low = amin(example.detach()).item();
  const double high = amax(example.detach()).item();
  const bool widens = !is_floating(example.dtype()) || low == high;
  const Tensor values =
      empty(shape, {.dtype = float64}).uniform_(low, high + (widens ? 1 : 0), random);
  return (is_floating(example.dtype()) ? values : floor(values)).to(example.options());
}

/// From its shape in each trace.
io::OnnxPort port_of(const std::string& name, const std::vector<Layout>& layouts,
                     std::span<const FreeSize> free) {
  const std::vector<std::vector<int64_t>> traced = onnx::sizes_to_trace(free);
  io::OnnxPort port = {name, layouts[0].dtype};
  for (int dim = 0; dim < layouts[0].shape.size(); ++dim) {
    const auto size_in = [dim](const Layout& layout) { return layout.shape[dim]; };
    auto& size = port.shape.emplace_back(size_in(layouts[0]));
    if (size_in(layouts.back()) != size_in(layouts[0])) size = "";
    for (size_t i = 0; i < free.size(); ++i) {
      if (std::ranges::equal(layouts, traced, {}, size_in, [i](const auto& at) { return at[i]; }))
        size = free[i].name;
    }
  }
  return port;
}

}  // namespace

void save_onnx(const std::string& path, const TensorFunction& function,
               const std::vector<OnnxInput>& inputs, const OnnxOptions& options) {
  require(function && !options.outputs.empty(), "save_onnx: needs a function and an output");
  static auto* const encode = reinterpret_cast<decltype(&io::tapegrad_encode_onnx)>(
      dlsym(load_back_end("onnx", "ONNX"), "tapegrad_encode_onnx"));
  const std::vector<FreeSize> free = free_sizes(inputs);
  io::make_parent_folders(path);
  io::AtomicFile file(path);

  std::vector<onnx::Program> traces;
  // For each input and then each output, its layout in each trace.
  std::vector<std::vector<Layout>> layouts(inputs.size() + options.outputs.size());
  Random random;
  for (const std::vector<int64_t>& sizes : onnx::sizes_to_trace(free)) {
    std::vector<Tensor> given;
    for (const OnnxInput& input : inputs) {
      Shape shape = input.example.shape();
      for (const FreeDim& open : input.free) {
        const auto place = std::ranges::find(free, open.name, &FreeSize::name) - free.begin();
        shape[checked_dim("save_onnx", open.dim, shape.size())] = sizes[place];
      }
      given.push_back(drawn_like(input.example, shape, random));
    }
    auto [program, results] = onnx::Tracer::run(function, given);
    require(results.size() == options.outputs.size(),
            "save_onnx: the function gives {} results, but {} outputs are named", results.size(),
            options.outputs.size());
    traces.push_back(std::move(program));
    given.insert(given.end(), results.begin(), results.end());
    for (size_t i = 0; i < given.size(); ++i) layouts[i].push_back(given[i].array().layout());
  }

  const onnx::Program program = onnx::generalised(traces, free).deduplicated();
  io::OnnxGraph ports;
  size_t port = 0;
  for (const OnnxInput& input : inputs)
    ports.inputs.push_back(port_of(input.name, layouts[port++], free));
  for (const std::string& name : options.outputs)
    ports.outputs.push_back(port_of(name, layouts[port++], free));
  std::string bytes;
  encode(program.graph(ports.inputs, ports.outputs), options.metadata, bytes);
  file.write(bytes);
  file.commit();
}

void save_onnx(const std::string& path, const std::function<Tensor(const Tensor&)>& function,
               const Tensor& example) {
  require(function, "save_onnx: needs a function");
  save_onnx(path, [&](const std::vector<Tensor>& x) { return std::vector{function(x[0])}; },
            {{"input", example}});
}

}  // namespace tapegrad
