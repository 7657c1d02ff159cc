#include "autograd/onnx/generalise.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::onnx {
namespace {

using List = std::vector<int64_t>;

/// Far enough that a size divided by a stride shows, and different for each.
int64_t far_steps(std::span<const FreeSize> free, size_t i) {
  const int64_t distance = std::max(free[i].least, free[i].checked_at - free[i].least);
  return (distance / free[i].multiple) + 3 + (2 * static_cast<int64_t>(i));
}

bool has_bit(size_t set, size_t i) { return ((set >> i) & 1U) != 0; }

class Generaliser {
 public:
  Generaliser(std::span<const Program> traces, std::span<const FreeSize> free)
      : traces_(traces), free_(free) {}

  Program run() {
    const Program& first = traces_.front();
    Renaming renamed;
    for (size_t i = 0; i < first.nodes.size(); ++i) {
      Node node = first.nodes[i];
      result_.origin = node.origin;
      std::vector<Array> arrays;
      for (const Program& trace : traces_) {
        require(i < trace.nodes.size() && is_alike(trace.nodes[i], node), other_ops, node.origin);
        arrays.push_back(trace.nodes[i].array);
      }
      node.inputs = renamed(node.inputs);
      const bool varies = node.array && !all_same(arrays);
      renamed.push_back((varies ? following(node.kind, arrays) : result_.add(node)).node);
    }
    for (const Program& trace : traces_)
      require(trace.outputs == first.outputs, other_ops, "the end");
    result_.outputs = renamed(first.outputs);
    return std::move(result_);
  }

 private:
  static constexpr const char* other_ops =
      "save_onnx: at other sizes the function runs other ops, from {} on; leave fewer sizes free";

  static bool is_alike(const Node& a, const Node& b) {
    return a.kind == b.kind && a.type == b.type && a.inputs == b.inputs &&
           a.attributes == b.attributes;
  }

  static bool all_same(const std::vector<Array>& arrays) {
    return std::ranges::all_of(arrays, [&](const Array& x) { return same_bits(x, arrays[0]); });
  }

  /// What gives each trace's constant at that trace's sizes.
  Value following(Node::Kind kind, const std::vector<Array>& arrays) {
    std::vector<List> lists;
    for (const Array& array : arrays) {
      lists.push_back(kind == Node::Kind::constant ? listed(array.shape())
                                                   : Tensor(array).to_vector<int64_t>());
      require(lists.back().size() == lists[0].size(),
              "save_onnx: at other sizes, {} has another number of dimensions", result_.origin);
    }
    std::vector<int> varying;
    for (int i = 0; i < std::ssize(lists[0]); ++i) {
      if (std::ranges::any_of(lists, [&](const List& list) { return list[i] != lists[0][i]; }))
        varying.push_back(i);
    }
    if (kind == Node::Kind::shape && varying.size() == 1) {
      lists[0][varying[0]] = -1;
      return result_.sizes(lists[0]);
    }
    if (kind != Node::Kind::constant) return fitted(lists);
    if (const Array core = repeated_part(arrays, varying))
      return result_.add("Expand", {result_.constant(core), fitted(lists)});
    require(arrays[0].dim() == 1 && !varying.empty() && counts(arrays),
            "save_onnx: {} takes values that change from run to run and that no op computes, such "
            "as random numbers, a kernel's own result, or a number that follows a free size",
            result_.origin);
    return counted(arrays[0], result_.add("Squeeze", {fitted(lists)}));
  }

  /// What all of them repeat along these dimensions, as zeros_like() does, or else nothing.
  static Array repeated_part(std::vector<Array> arrays, const std::vector<int>& dims) {
    for (Array& array : arrays) {
      if (array.numel() == 0) return {};
      Array core = array;
      for (const int dim : dims) core = core.narrow(dim, 0, 1);
      if (!same_bits(kernels::contiguous(core.expand(array.shape())), array)) return {};
      array = kernels::contiguous(core);
    }
    return all_same(arrays) ? arrays[0] : Array();
  }

  /// Whether all of them count in the same steps from the same start, as arange() does.
  static bool counts(const std::vector<Array>& arrays) {
    const std::vector<double> first = Tensor(arrays[0]).to_vector<double>();
    return first.size() > 1 && std::ranges::all_of(arrays, [&](const Array& array) {
             const Tensor steps = arange(array.numel()).to(float64) * (first[1] - first[0]);
             return allclose(Tensor(array), steps + first[0], {.rtol = 1e-6, .atol = 1e-6});
           });
  }

  Value counted(const Array& like, Value count) {
    const std::vector<double> first = Tensor(like).to_vector<double>();
    const auto number = [&](double value) { return result_.number(value, like.dtype()); };
    const Value steps =
        result_.add("Range", {result_.number(0, int64), count, result_.number(1, int64)});
    const Value typed = result_.add("Cast", {steps}, {{"to", like.dtype()}});
    return result_.add(
        "Add", {result_.add("Mul", {typed, number(first[1] - first[0])}), number(first[0])});
  }

  /// The list that is `lists[t]` at the sizes of trace t.
  Value fitted(std::vector<List> lists) {
    List unexplained = lists.back();
    lists.pop_back();
    // Differences turn the list at each corner into the factor of that corner's product.
    for (size_t i = 0; i < free_.size(); ++i) {
      for (size_t corner = 0; corner < lists.size(); ++corner) {
        if (!has_bit(corner, i)) continue;
        std::ranges::transform(lists[corner], lists[corner - (1U << i)], lists[corner].begin(),
                               std::minus());
      }
    }
    Value sum;
    for (size_t corner = 0; corner < lists.size(); ++corner) {
      if (corner > 0 && lists[corner] == List(unexplained.size())) continue;
      Value term = result_.sizes(lists[corner]);
      int64_t product = 1;
      for (size_t i = 0; i < free_.size(); ++i) {
        if (!has_bit(corner, i)) continue;
        term = result_.add("Mul", {term, steps_of(free_[i])});
        product *= far_steps(free_, i);
      }
      for (size_t k = 0; k < unexplained.size(); ++k) unexplained[k] -= product * lists[corner][k];
      sum = corner == 0 ? term : result_.add("Add", {sum, term});
    }
    require(
        unexplained == List(unexplained.size()),
        "save_onnx: a size in {} does not grow evenly with the free ones; behind a stride, give "
        "a free dimension its multiple",
        result_.origin);
    return sum;
  }

  /// How many steps the size is above its least.
  Value steps_of(const FreeSize& size) {
    const Value now =
        result_.add("Shape", {{0, size.input}}, {{"start", size.dim}, {"end", size.dim + 1}});
    const Value above = result_.add("Sub", {now, result_.sizes({size.least})});
    return size.multiple == 1 ? above : result_.add("Div", {above, result_.sizes({size.multiple})});
  }

  std::span<const Program> traces_;
  std::span<const FreeSize> free_;
  Program result_;
};

}  // namespace

std::vector<std::vector<int64_t>> sizes_to_trace(std::span<const FreeSize> free) {
  std::vector<List> all((1U << free.size()) + 1);
  for (size_t trace = 0; trace < all.size(); ++trace) {
    for (size_t i = 0; i < free.size(); ++i) {
      const int64_t near = has_bit(trace, i) ? 1 : 0;
      const int64_t steps = trace + 1 < all.size() ? near : far_steps(free, i);
      all[trace].push_back(free[i].least + (steps * free[i].multiple));
    }
  }
  return all;
}

Program generalised(std::span<const Program> traces, std::span<const FreeSize> free) {
  return Generaliser(traces, free).run();
}

}  // namespace tapegrad::onnx
