#include "tapegrad/nn/audio/token_format.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"

namespace tapegrad {

double TokenFormat::bit_rate() const {
  return static_cast<double>(sample_rate * codebooks) * std::log2(codebook_size) /
         static_cast<double>(hop);
}

int64_t TokenFormat::codebooks_within(int64_t bit_rate) const {
  const double each = this->bit_rate() / static_cast<double>(codebooks);
  // Rates are shown as whole numbers, and one that was rounded down must name the same codebooks.
  const double count = std::floor((static_cast<double>(bit_rate) + 0.5) / each);
  require(count >= 1, "`bit_rate` must be at least {:.0f} with this codec, but is {}", each,
          bit_rate);
  return static_cast<int64_t>(std::min(count, 1e9));
}

}  // namespace tapegrad
