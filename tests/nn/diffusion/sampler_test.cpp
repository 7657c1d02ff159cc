#include "tapegrad/nn/diffusion/sampler.h"

#include <gtest/gtest.h>

#include <cmath>

#include "support/errors.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad {
namespace {

constexpr std::array samplers = {Sampler::ddpm, Sampler::ddim, Sampler::euler, Sampler::heun,
                                 Sampler::dpmpp_2m};
constexpr std::array objectives = {Objective::noise, Objective::sample, Objective::velocity,
                                   Objective::flow};

Tensor number(double value) { return tensor({value}, {.dtype = float64}); }

NoiseSchedule linear(Objective objective) {
  return NoiseSchedule({.objective = objective, .beta_schedule = BetaSchedule::linear});
}

/// The best model of data that is normal with this mean and deviation.
Denoiser ideal(const NoiseSchedule& schedule, double mean, double deviation) {
  return [=](const Tensor& x, const Tensor& timesteps) {
    const auto& levels = schedule.levels();
    const auto [t, signal, spread] =
        levels.at(std::lround(timesteps[0].item() - levels[0].timestep));
    const Tensor unit = (x - signal * mean) / (std::pow(signal * deviation, 2) + spread * spread);
    const Tensor data = unit * (signal * deviation * deviation) + mean;
    const Tensor noise = unit * spread;
    const std::array answers = {noise, data, noise * signal - data * spread, noise - data};
    return answers.at(static_cast<size_t>(schedule.objective()));
  };
}

std::vector<double> timesteps(const SamplerOptions& options) {
  std::vector<double> all;
  for (const NoiseLevel& level : sampling_levels(NoiseSchedule(), options))
    all.push_back(level.timestep);
  all.pop_back();
  return all;
}

TEST(NoiseSchedule, HasTheKnownLastLevels) {
  const auto last = [](const NoiseScheduleOptions& options) {
    return NoiseSchedule(options).levels().back();
  };
  EXPECT_NEAR(last({}).sigma(), 20291.17, 0.01);
  EXPECT_NEAR(last({.beta_schedule = BetaSchedule::linear}).sigma(), 157.407, 1e-3);
  EXPECT_NEAR(
      last({.beta_schedule = BetaSchedule::scaled_linear, .beta_start = 0.00085, .beta_end = 0.012})
          .sigma(),
      14.6146, 1e-4);
  EXPECT_EQ(last({.zero_terminal_snr = true}).signal, 0);
  EXPECT_DOUBLE_EQ(last({.trained_betas = {0.1, 0.6}}).signal, 0.6);
  EXPECT_ERROR(last({.trained_betas = {0.1, 1.5}}), "NoiseSchedule", "1.5");
  EXPECT_ERROR(last({.num_train_timesteps = 1}), "num_train_timesteps");
}

TEST(NoiseSchedule, CorruptsEachSampleToItsLevel) {
  // Level 1 has a signal of 0.6 and a spread of 0.8, or for the flow 1/3 and 2/3.
  const std::array targets = {-1.0, 2.0, -2.2, -3.0};
  for (const Objective objective : objectives) {
    const NoiseSchedule schedule({.objective = objective, .trained_betas = {0.1, 0.6, 0.5}});
    const auto [noisy, t, target] = schedule.corrupt(full({2, 3}, 2), full({2, 3}, -1), arange(2));
    const bool is_flow = objective == Objective::flow;
    EXPECT_NEAR(noisy[1][2].item(), is_flow ? 0 : 0.4, 1e-6);
    EXPECT_EQ(t[1].item(), is_flow ? 2 : 1);
    EXPECT_NEAR(target[1][2].item(), targets.at(static_cast<size_t>(objective)), 1e-6);
  }
  EXPECT_ERROR(NoiseSchedule().corrupt(Tensor()), "corrupt", "absent");
  EXPECT_ERROR(NoiseSchedule().corrupt(ones({1}), number(1), arange(1)), "corrupt", "float64");
  EXPECT_ERROR(NoiseSchedule().corrupt(ones({1}), ones({1}), ones({1})), "corrupt", "int64");
}

TEST(NoiseSchedule, APartOfABatchDrawsWhatTheWholeDoes) {
  const Tensor clean = randn({5, 2, 3});
  Random whole(4);
  Random part(4);
  part.seek(0, 3);
  EXPECT_TRUE(equal(NoiseSchedule().corrupt(clean, whole).noisy.slice(0, 3),
                    NoiseSchedule().corrupt(clean.slice(0, 3), part).noisy));
}

TEST(Sampler, TheLastStepReturnsThePredictedData) {
  // The timestep tells the model sigma.
  const Denoiser model = [](const Tensor& x, const Tensor& t) {
    return x / (1 + std::pow(t.item(), 2));
  };
  const std::vector<NoiseLevel> levels = {{4, 1, 4}, {2, 1, 2}, {1, 1, 1}, {0, 1, 0}};
  const std::array expected = {1.588235, 0.988235, 0.494118};
  for (size_t steps = 1; steps <= 3; ++steps) {
    EXPECT_NEAR(
        solve(model, Objective::sample, number(3), std::span(levels).first(steps + 1)).item(),
        expected[steps - 1], 1e-6);
  }
  const Denoiser half = [](const Tensor& x, const Tensor&) { return full_like(x, 0.5); };
  for (const Sampler sampler : samplers) {
    for (const Spacing spacing : {Spacing::leading, Spacing::trailing, Spacing::linspace}) {
      for (const int64_t steps : {1, 2, 7, 49, 50}) {
        const NoiseSchedule schedule({.objective = Objective::sample, .num_train_timesteps = 50});
        EXPECT_EQ(denoise(half, schedule, number(3), {sampler, steps, spacing, 1}).item(), 0.5);
      }
    }
  }
}

TEST(Sampler, KarrasTimestepsDoNotCollide) {
  std::vector<NoiseLevel> levels =
      sampling_levels(NoiseSchedule(), {.steps = 10, .use_karras_sigmas = true});
  const std::array first = {999.0, 998.791, 998.558, 998.294};
  for (size_t i = 0; i < first.size(); ++i) EXPECT_NEAR(levels[i].timestep, first[i], 1e-3);
  EXPECT_NEAR(levels[9].sigma(), 0.00642541, 1e-8);

  for (NoiseLevel& level : levels) level = {level.timestep, 1, level.sigma()};
  size_t calls = 0;
  const Denoiser model = [&](const Tensor& x, const Tensor& t) {
    EXPECT_FLOAT_EQ(t.item(), levels.at(calls).timestep);
    return x / (1 + std::pow(levels.at(calls++).spread, 2));
  };
  EXPECT_NEAR(solve(model, Objective::sample, number(20000), levels).item(), 0.884378, 1e-6);
  EXPECT_EQ(calls, 10);
}

TEST(Sampler, DdimStepsToTheNextListedTimestep) {
  std::vector<double> seen;
  const Denoiser model = [&](const Tensor& x, const Tensor&) {
    seen.push_back(x.item());
    return full_like(x, 0.5);
  };
  EXPECT_EQ(
      denoise(model, linear(Objective::sample), number(1), {Sampler::ddim, 4, Spacing::linspace})
          .item(),
      0.5);
  const std::array expected = {1.0, 1.043757, 1.105083, 0.509943};
  ASSERT_EQ(seen.size(), expected.size());
  for (size_t i = 0; i < seen.size(); ++i) EXPECT_NEAR(seen[i], expected[i], 1e-6);
}

TEST(Sampler, StepsTowardsACorrectedGuess) {
  const Denoiser model = [](const Tensor& x, const Tensor&) { return full_like(x, 0.5); };
  const std::vector<NoiseLevel> levels = {{1, 0.6, 0.8}, {0, 0.8, 0.6}};
  const auto solved = [&](const std::function<Tensor(const Tensor&)>& correct) {
    return solve(model, Objective::sample, number(1.1), levels, {Sampler::ddim},
                 {.correct = correct});
  };
  // The model takes 1.1 to hold a noise of 1, and that guess stays.
  EXPECT_NEAR(solved([](const Tensor& data) { return -data; }).item(), (0.8 * -0.5) + 0.6, 1e-12);
  EXPECT_ERROR(solved([](const Tensor&) { return zeros({7}); }), "correct must return the shape");
}

TEST(Sampler, NeverDividesByZeroAtZeroTerminalSnr) {
  const Denoiser model = [](const Tensor& x, const Tensor&) { return full_like(x, -0.3); };
  const std::vector<NoiseLevel> levels = {{1, 0, 1}, {0, 0.6, 0.8}};
  EXPECT_NEAR(solve(model, Objective::velocity, number(0.8), levels, {Sampler::ddim}).item(), 0.82,
              1e-12);
  EXPECT_ERROR(solve(model, Objective::noise, number(0.8), levels), "zero terminal SNR");
  EXPECT_ERROR(NoiseSchedule({.objective = Objective::noise, .zero_terminal_snr = true}),
               "zero terminal SNR");

  const NoiseSchedule schedule({.zero_terminal_snr = true});
  EXPECT_EQ(
      schedule.corrupt(number(0.3), number(0.8), full({1}, 999, {.dtype = int64})).target.item(),
      -0.3);
  for (const Sampler sampler : samplers) {
    EXPECT_TRUE(std::isfinite(denoise(model, schedule, number(0.8), {sampler}).item()));
  }
}

TEST(Sampler, SpacesTimestepsAsDiffusersDoes) {
  using List = std::vector<double>;
  EXPECT_EQ(timesteps({Sampler::ddim, 3, Spacing::trailing}), (List{999, 666, 332}));
  EXPECT_EQ(timesteps({Sampler::ddpm, 4, {}, 1}), (List{751, 501, 251, 1}));
  EXPECT_EQ(timesteps({Sampler::ddim, 3, Spacing::linspace}), (List{999, 500, 0}));
  EXPECT_EQ(timesteps({Sampler::euler, 3, {}}), (List{999, 499.5, 0}));
  EXPECT_EQ(timesteps({Sampler::dpmpp_2m, 4, {}}), (List{999, 749, 500, 250}));
  EXPECT_EQ(timesteps({Sampler::dpmpp_2m, 4, Spacing::leading}), (List{800, 600, 400, 200}));
  EXPECT_ERROR(timesteps({.steps = 1001}), "steps", "1000", "1001");
}

TEST(Sampler, EachFindsANormalDistributionWithEachObjective) {
  Random random(1);
  const Tensor noise = randn({4000}, random, {.dtype = float64});
  for (const Objective objective : objectives) {
    const NoiseSchedule schedule({.objective = objective, .num_train_timesteps = 200});
    for (const Sampler sampler : samplers) {
      SCOPED_TRACE(to_string(objective) + " " + to_string(sampler));
      const Tensor x = denoise(ideal(schedule, 0.5, 0.7), schedule, noise,
                               {.sampler = sampler, .steps = 100, .eta = 0.5});
      EXPECT_NEAR(x.mean().item(), 0.5, 0.04);
      EXPECT_NEAR(std::sqrt(var(x).item()), 0.7, 0.04);
    }
  }
}

TEST(Sampler, FreshNoiseIsNeitherTheStartingNoiseNorThatOfTheLastCall) {
  const Denoiser model = [](const Tensor& x, const Tensor&) { return zeros_like(x); };
  const auto sample = [&](const Tensor& noise, Random& random) {
    return denoise(model, NoiseSchedule(), noise, {Sampler::ddpm, 2}, {.random = random});
  };
  manual_seed(0);
  const Tensor noise = randn({4000});
  const Tensor first = denoise(model, NoiseSchedule(), noise, {Sampler::ddpm, 2});
  EXPECT_NEAR((first * noise).mean().item(), 0, 0.05);
  EXPECT_FALSE(equal(first, denoise(model, NoiseSchedule(), noise, {Sampler::ddpm, 2})));

  Random own(0);
  EXPECT_TRUE(equal(sample(randn({4000}, own), own), first));
}

TEST(Sampler, SecondOrderComesCloserThanFirstOrder) {
  const NoiseSchedule schedule;
  const auto error = [&](Sampler sampler) {
    return std::abs(denoise(ideal(schedule, 0.5, 2), schedule, number(1), {sampler, 20}).item() -
                    2.5);
  };
  EXPECT_LT(error(Sampler::heun), error(Sampler::euler) / 2);
  EXPECT_LT(error(Sampler::dpmpp_2m), error(Sampler::euler) / 2);
}

TEST(Sampler, OnlyDdpmAndDdimClipWhereErrorsAreNotMagnified) {
  const Denoiser model = [](const Tensor& x, const Tensor&) { return full_like(x, 3); };
  const std::array expected = {1, 1, 3, 3, 3};
  for (size_t i = 0; i < samplers.size(); ++i) {
    EXPECT_EQ(denoise(model, linear(Objective::sample), number(1),
                      {.sampler = samplers[i], .clip_sample = true})
                  .item(),
              expected[i]);
  }
}

TEST(Sampler, TheEndOfTheCosineScheduleDoesNotMagnifyANoiseModelsError) {
  const NoiseSchedule schedule({.objective = Objective::noise});
  const Denoiser best = ideal(schedule, 0.2, 0.2);
  const Denoiser model = [&](const Tensor& x, const Tensor& t) {
    return best(x, t) + (t[0].item() > 980 ? 0.01 : 0);
  };
  Random random(1);
  const Tensor noise = randn({1000}, random, {.dtype = float64});
  for (const Sampler sampler : samplers) {
    for (const bool clip : {false, true}) {
      const Tensor x = denoise(model, schedule, noise, {.sampler = sampler, .clip_sample = clip});
      EXPECT_NEAR(x.mean().item(), 0.2, 0.03) << to_string(sampler) << " " << clip;
    }
  }
  EXPECT_LT(sampling_levels(schedule, {.use_karras_sigmas = true}).front().sigma(), 80);
  EXPECT_EQ(sampling_levels(schedule, {.clip_sample = true}).front().timestep, 999);
  EXPECT_EQ(sampling_levels(linear(Objective::noise), {}).front().timestep, 999);
}

TEST(Sampler, StartsPartWayFromNoisedData) {
  const NoiseSchedule schedule;
  std::vector<double> inputs;
  const Denoiser model = [&](const Tensor& x, const Tensor&) {
    inputs.push_back(x.item());
    return x;
  };
  denoise(model, schedule, number(2), {.steps = 10}, {.from = number(5), .strength = 0.3});
  const NoiseLevel start = schedule.levels()[299];
  ASSERT_EQ(inputs.size(), 3);
  EXPECT_NEAR(inputs[0], (5 * start.signal) + (2 * start.spread), 1e-12);
  EXPECT_EQ(denoise(model, schedule, number(2), {}, {.from = number(5), .strength = 0}).item(), 5);
  EXPECT_ERROR(denoise(model, schedule, number(2), {}, {.from = number(5), .strength = 2}),
               "strength");
  EXPECT_ERROR(denoise(model, schedule, number(2), {}, {.from = ones({3})}), "denoise", "(3)");
  EXPECT_ERROR(denoise(model, schedule, number(2), {.clip_sample_range = -1}), "clip_sample_range");
}

TEST(Sampler, GuidanceExtrapolatesFromTheUnconditionalModel) {
  const auto constant = [](double value) -> Denoiser {
    return [=](const Tensor&, const Tensor&) { return number(value); };
  };
  for (const double scale : {0.0, 1.0, 3.0}) {
    EXPECT_EQ(guided(constant(5), constant(1), scale)(number(0), {}).item(), 1 + (4 * scale));
  }
  EXPECT_ERROR(denoise(constant(1), NoiseSchedule(), zeros({2})), "model", "(2)", "(1)");
}

}  // namespace
}  // namespace tapegrad
