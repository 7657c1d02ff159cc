#include <algorithm>
#include <map>
#include <string>
#include <tuple>

#include "kernels/checks.h"
#include "tapegrad/autograd/ops/arithmetic.h"
#include "tapegrad/autograd/ops/matmul.h"

namespace tapegrad {
namespace {

/// One character for each dimension: a letter, or a digit for one that "..." stands for.
using Labels = std::string;

/// An ellipsis takes the last of these, so that it lines up from the end as broadcasting does.
constexpr std::string_view ellipsis_labels = "01234567";
static_assert(ellipsis_labels.size() == max_rank);

bool is_letter(char label) {
  return (label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z');
}

Labels among(Labels labels, std::string_view others) {
  std::erase_if(labels, [&](char label) { return others.find(label) == Labels::npos; });
  return labels;
}

Labels without(Labels labels, std::string_view others) {
  std::erase_if(labels, [&](char label) { return others.find(label) != Labels::npos; });
  return labels;
}

/// A tensor with a label for each dimension.
struct Labelled {
  Shape dims(const Labels& wanted) const {
    Shape found;
    for (const char label : wanted) found.push_back(static_cast<int64_t>(labels.find(label)));
    return found;
  }

  Labelled summed_to(const Labels& kept) const {
    const Labels summed = without(labels, kept);
    return summed.empty() ? *this : Labelled{values.sum(dims(summed)), among(labels, kept)};
  }

  /// With one label for each set of dimensions that share one.
  Labelled diagonal() const {
    for (int first = 0; first < values.dim(); ++first) {
      const auto last = static_cast<int>(labels.rfind(labels[first]));
      if (last == first) continue;
      Labels rest = labels;
      std::swap(rest[first + 1], rest[last]);
      const Tensor square = values.transpose(first + 1, last).flatten(first, first + 1);
      const Tensor line = square.slice(first, 0, INT64_MAX, values.size(first) + 1);
      return Labelled{line, rest.erase(first, 1)}.diagonal();
    }
    return *this;
  }

  Tensor values;
  Labels labels;
};

/// A checked equation with its operands, which it multiplies two at a time.
class Contraction {
 public:
  Contraction(std::string_view given, const std::vector<Tensor>& operands) : given_(given) {
    const std::string equation = without(std::string(given), " ");
    const size_t arrow = equation.find("->");
    const std::string terms = equation.substr(0, arrow);
    const auto count = std::ranges::count(terms, ',') + 1;
    expect(count == std::ssize(operands), "it takes {} operands, but got {}", count,
           operands.size());
    for (size_t start = 0; const Tensor& x : operands) {
      const std::string term = terms.substr(start, terms.find(',', start) - start);
      start += term.size() + 1;
      kernels::Check("einsum").floats("each operand", x.array());
      kernels::Check("einsum").typed("each operand", x.array(), operands[0].dtype(),
                                     operands[0].array());
      add_operand(term, x);
    }
    set_result(arrow == std::string::npos ? implicit_result(terms) : equation.substr(arrow + 2));
  }

  Tensor run() {
    for (Labelled& factor : factors_) factor = without_broadcasts(factor.diagonal());
    while (factors_.size() > 1) {
      const auto [i, j] = best_pair();
      factors_[i] = product(factors_[i], factors_[j], needed_after(i, j));
      factors_.erase(factors_.begin() + j);
    }
    const Labelled last = factors_[0].summed_to(result_);
    return last.values.permute(last.dims(result_));
  }

 private:
  template <class... Args>
  void expect(bool condition, std::string_view pattern, const Args&... args) const {
    if (!condition) fail("einsum: in \"{}\", {}", given_, text(pattern, args...));
  }

  /// The labels of a term, where an ellipsis stands for `count` dimensions.
  Labels expanded(const std::string& term, int64_t count) const {
    const size_t dots = term.find("...");
    Labels labels = dots == std::string::npos ? term : term.substr(0, dots) + term.substr(dots + 3);
    expect(std::ranges::all_of(labels, is_letter),
           "a term holds letters and at most one \"...\", but one is \"{}\"", term);
    if (dots == std::string::npos || count <= 0) return labels;
    return labels.insert(dots, ellipsis_labels.substr(max_rank - count));
  }

  void add_operand(const std::string& term, const Tensor& x) {
    const Labels labels = expanded(term, x.dim() - std::ranges::count_if(term, is_letter));
    expect(std::ssize(labels) == x.dim(), "\"{}\" does not fit the {} dimensions of its operand {}",
           term, x.dim(), x.shape());
    for (int dim = 0; dim < x.dim(); ++dim) {
      const char label = labels[dim];
      int64_t& size = sizes_.try_emplace(label, 1).first->second;
      const int64_t twin = x.shape()[static_cast<int64_t>(labels.find(label))];
      const bool fits = size == 1 || x.size(dim) == 1 || size == x.size(dim);
      expect(fits && twin == x.size(dim), "\"{}\" has the size {}, but {} in the operand {}",
             is_letter(label) ? Labels{label} : "...", fits ? twin : size, x.size(dim), x.shape());
      if (size == 1) size = x.size(dim);
    }
    factors_.push_back({x, labels});
  }

  std::string implicit_result(const std::string& terms) const {
    std::string term = "...";
    for (const auto& [label, size] : sizes_) {
      if (std::ranges::count(terms, label) == 1) term += label;
    }
    return term;
  }

  void set_result(const std::string& term) {
    result_ = expanded(term, std::distance(sizes_.begin(), sizes_.lower_bound('A')));
    for (const char label : result_) {
      expect(sizes_.contains(label), "the result has \"{}\", but no operand has", label);
      expect(std::ranges::count(result_, label) == 1, "the result has \"{}\" twice", label);
    }
  }

  /// A factor does not depend on a label that it is broadcast along.
  Labelled without_broadcasts(const Labelled& x) const {
    Labels repeated;
    for (int dim = 0; dim < x.values.dim(); ++dim) {
      if (x.values.size(dim) != sizes_.at(x.labels[dim])) repeated += x.labels[dim];
    }
    if (repeated.empty()) return x;
    return {x.values.squeeze(x.dims(repeated)), without(x.labels, repeated)};
  }

  Shape shape(const Labels& labels) const {
    Shape sizes;
    for (const char label : labels) sizes.push_back(sizes_.at(label));
    return sizes;
  }

  /// The labels that the product of two factors must keep.
  Labels needed_after(int i, int j) const {
    Labels elsewhere = result_;
    for (int other = 0; other < std::ssize(factors_); ++other) {
      if (other != i && other != j) elsewhere += factors_[other].labels;
    }
    const Labels& first = factors_[i].labels;
    return among(first + without(factors_[j].labels, first), elsewhere);
  }

  /// The two factors whose product leaves the fewest elements in all.
  std::pair<int, int> best_pair() const {
    std::vector<std::tuple<double, int, int>> growths;
    for (int j = 1; j < std::ssize(factors_); ++j) {
      for (int i = 0; i < j; ++i) {
        double made = 1;
        for (const char label : needed_after(i, j)) made *= static_cast<double>(sizes_.at(label));
        const int64_t used = factors_[i].values.numel() + factors_[j].values.numel();
        growths.emplace_back(made - static_cast<double>(used), i, j);
      }
    }
    const auto [growth, i, j] = std::ranges::min(growths);
    return {i, j};
  }

  /// x as a stack of matrices, each of whose three dimensions merges a group of labels.
  Tensor matrices(const Labelled& x, const Labels& stack, const Labels& rows,
                  const Labels& columns) const {
    return x.values.permute(x.dims(stack + rows + columns))
        .reshape({shape(stack).numel(), shape(rows).numel(), shape(columns).numel()});
  }

  /// A view of x in the order of `labels`, with size 1 for those that it lacks.
  static Tensor aligned(const Labelled& x, const Labels& labels) {
    Tensor view = x.values.permute(x.dims(among(labels, x.labels)));
    for (int dim = 0; dim < std::ssize(labels); ++dim) {
      if (x.labels.find(labels[dim]) == Labels::npos) view = view.unsqueeze(dim);
    }
    return view;
  }

  Labelled product(const Labelled& first, const Labelled& second, const Labels& kept) const {
    const Labelled a = first.summed_to(kept + second.labels);
    const Labelled b = second.summed_to(kept + first.labels);
    const Labels shared = among(a.labels, b.labels);
    const Labels summed = without(shared, kept);
    const Labels rows = without(a.labels, shared);
    const Labels columns = without(b.labels, shared);
    // Matrices of one column, or a result of one element each, would waste a product's tiles.
    if (summed.empty() || (rows.empty() && columns.empty())) {
      const Labels all = a.labels + columns;
      return Labelled{aligned(a, all) * aligned(b, all), all}.summed_to(kept);
    }
    const Labels stack = among(shared, kept);
    const Tensor y = matmul(matrices(a, stack, rows, summed), matrices(b, stack, summed, columns));
    return {y.reshape(shape(stack + rows + columns)), stack + rows + columns};
  }

  std::string_view given_;
  std::vector<Labelled> factors_;
  std::map<char, int64_t> sizes_;
  Labels result_;
};

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  return Contraction(equation, operands).run();
}

}  // namespace tapegrad
