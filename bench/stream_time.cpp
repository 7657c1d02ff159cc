// Prints how many times faster than real time one thread plays an effect, in blocks of one size.

#include <algorithm>
#include <chrono>
#include <iostream>

#include "tapegrad/tapegrad.h"

namespace tg = tapegrad;

int main(int argc, char** argv) try {
  if (argc != 3) throw tg::Error("usage: stream_time MODEL BLOCK");
  tg::Effect effect = tg::Effect::load(argv[1]);
  const auto block = tg::parse_number<int64_t>("BLOCK", argv[2], 1, 1 << 16);
  const int64_t blocks = (int64_t{20} * effect.sample_rate() / block) + 1;
  const std::vector<float> in = (0.1 * tg::randn({blocks * block})).to_vector();
  std::vector<float> out(block);
  std::vector<double> times(blocks);
  double total = 0;
  for (int64_t i = 0; i < blocks; ++i) {
    const auto start = std::chrono::steady_clock::now();
    effect.process(&in[i * block], out.data(), block);
    times[i] = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    total += times[i];
  }
  std::ranges::sort(times);
  const double lasts = static_cast<double>(block) / effect.sample_rate();
  std::cout << tg::Json::object({{"mean", lasts * static_cast<double>(blocks) / total},
                                 {"slowest_in_1000", lasts / times[blocks * 999 / 1000]}})
                   .dump()
            << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
