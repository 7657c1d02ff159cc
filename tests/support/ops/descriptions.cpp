#include "support/ops/descriptions.h"

#include <map>

namespace tapegrad::test {

Descriptions joined(std::initializer_list<Descriptions> parts) {
  Descriptions all;
  for (const Descriptions& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Descriptions differentiable_ops() {
  return joined({elementwise_ops(), shape_ops(), layer_ops(), signal_ops(), sequence_ops()});
}
Descriptions all_ops() { return joined({differentiable_ops(), plain_ops()}); }

std::string identifier(const Description& op) {
  static const std::map<char, std::string> symbols = {
      {'+', "plus"},    {'-', "minus"}, {'*', "times"}, {'/', "over"},  {'<', "less"},
      {'>', "greater"}, {'=', "equal"}, {'!', "not"},   {'[', "index"}, {']', ""}};
  std::string result;
  for (const char letter : op.name) {
    result += symbols.contains(letter) ? "_" + symbols.at(letter) : std::string(1, letter);
  }
  return result;
}

}  // namespace tapegrad::test
