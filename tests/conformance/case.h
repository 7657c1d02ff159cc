#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "tapegrad/autograd/tensor.h"

namespace tapegrad::conformance {

/// Why a case fails. It is no tapegrad::Error, so it cannot pass for the error that a case expects.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The inputs and the plain arguments of one case, by name.
class Case {
 public:
  /// `arguments` is a JSON object, in which null means absent.
  Case(std::map<std::string, Tensor> inputs, const std::string& arguments);

  Tensor operator[](const std::string& name);
  void replace(const std::string& name, const Tensor& input) { inputs_.at(name) = input; }
  /// Undefined if the case does not have it.
  Tensor optional(const std::string& name);

  // An argument without a fallback is required. A list may be given as one number.

  bool has(const std::string& name) const { return numbers_.contains(name); }
  std::vector<double> numbers(const std::string& name);
  double number(const std::string& name, std::optional<double> fallback = {});
  int64_t integer(const std::string& name, std::optional<int64_t> fallback = {});
  bool flag(const std::string& name, std::optional<bool> fallback = {});
  Shape integers(const std::string& name);
  int dim(std::optional<int> fallback = {}) { return static_cast<int>(integer("dim", fallback)); }
  std::string word(const std::string& name);

  /// What a word stands for. If it is absent, it is the first of `meanings`.
  template <class T>
  T choice(const std::string& name, const std::vector<std::pair<std::string, T>>& meanings) {
    used_.insert(name);
    const auto given = words_.find(name);
    for (const auto& [key, meaning] : meanings) {
      if (given == words_.end() || given->second == key) return meaning;
    }
    throw Failure("unknown " + name + " " + given->second);
  }

  /// An input or argument that the op was not given would go unchecked.
  void require_all_used() const;

 private:
  std::map<std::string, Tensor> inputs_;
  std::map<std::string, std::vector<double>> numbers_;
  std::map<std::string, std::string> words_;
  std::set<std::string> used_;
};

/// An op's one result, or its several.
struct Results : std::vector<Tensor> {
  using vector::vector;
  Results(const Tensor& result) : vector{result} {}
  Results(std::vector<Tensor> results) : vector(std::move(results)) {}
};

using Op = std::function<Results(Case&)>;

/// How each op of a case file is called.
const std::map<std::string, Op>& known_ops();

}  // namespace tapegrad::conformance
