#include "calibrate/fit/fit.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "base/units.hpp"
#include "tests/planner/errors.hpp"

namespace xferplan::detail {
namespace {

constexpr unsigned kSeeds = 200;

Curve curve_of(std::vector<Segment> segments) { return {std::move(segments), 0, {}}; }

/// One sample for each power of two up to 1 GiB.
std::vector<Sample> sampled(const Curve& truth, double noise, unsigned seed = 0) {
  std::mt19937 random(seed);
  std::normal_distribution<double> normal;
  std::vector<Sample> samples;
  for (std::size_t bytes = 1; bytes <= kGiB; bytes *= 2) {
    samples.push_back({bytes, truth.seconds(bytes) * (1 + noise * normal(random)), noise});
  }
  return samples;
}

void expect_physical(const Curve& curve) {
  ASSERT_FALSE(curve.segments.empty());
  EXPECT_EQ(curve.segments[0].from_bytes, 0);
  EXPECT_TRUE(std::isfinite(curve.error));
  for (std::size_t index = 0; index < curve.segments.size(); ++index) {
    EXPECT_GE(curve.segments[index].latency_seconds, 0);
    EXPECT_GE(curve.segments[index].seconds_per_byte, 0);
    EXPECT_TRUE(index == 0 || curve.segments[index].from_bytes > curve.segments[index - 1].from_bytes);
  }
}

const Curve kLink = curve_of({{0, 8e-6, 1 / 50e9}});

TEST(Fit, RecoversAnExactLine) {
  const Curve fit = fit_curve(sampled(kLink, 0));
  ASSERT_EQ(fit.segments.size(), 1);
  EXPECT_NEAR(fit.segments[0].latency_seconds, 8e-6, 1e-12);
  EXPECT_NEAR(1 / fit.segments[0].seconds_per_byte, 50e9, 1e3);
  EXPECT_LT(fit.error, 1e-6);
  EXPECT_EQ(fit.measured.size(), 31);
}

TEST(Fit, RecoversALineFromNoiseWithoutInventingPieces) {
  unsigned split = 0;
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    const Curve fit = fit_curve(sampled(kLink, 0.03, seed));
    if (fit.segments.size() > 1) {
      ++split;
      continue;
    }
    EXPECT_NEAR(fit.segments[0].latency_seconds / 8e-6, 1, 0.04) << seed;
    EXPECT_NEAR(fit.segments[0].seconds_per_byte * 50e9, 1, 0.05) << seed;
    EXPECT_THAT(fit.error, testing::AllOf(testing::Ge(0.03), testing::Le(0.06))) << seed;
  }
  EXPECT_LE(split, kSeeds / 20);
}

TEST(Fit, FindsCliffsUpAndDownBetweenTheirSamples) {
  // A slower protocol from 96 KiB, a faster one from 3 MiB, and the end of the cache at 48 MiB.
  const Curve truth = curve_of({{0, 4e-6, 1 / 20e9},
                                {96 * kKiB, 40e-6, 1 / 5e9},
                                {3 * kMiB, 20e-6, 1 / 25e9},
                                {48 * kMiB, 0, 1 / 7e9}});
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    const Curve fit = fit_curve(sampled(truth, 0.02, seed));
    expect_physical(fit);
    EXPECT_LE(fit.segments.size(), 6) << seed;
    for (std::size_t bytes = 1; bytes <= kGiB; bytes *= 2) {
      EXPECT_NEAR(fit.seconds(bytes) / truth.seconds(bytes), 1, 0.1) << bytes << " bytes, seed " << seed;
    }
  }
}

TEST(Fit, PutsABendWhereItsLinesCross) {
  const Curve fit = fit_curve(sampled(curve_of({{0, 10e-6, 0}, {100'000, 0, 1 / 10e9}}), 0));
  ASSERT_EQ(fit.segments.size(), 2);
  EXPECT_NEAR(static_cast<double>(fit.segments[1].from_bytes), 100'000, 10);
}

TEST(Fit, AWildSampleDoesNotBendTheRest) {
  std::vector<Sample> samples = sampled(kLink, 0);
  samples[20].seconds *= 5;
  const Curve fit = fit_curve(samples);
  for (const std::size_t bytes : {std::size_t{1}, 512 * kKiB, 2 * kMiB, 64 * kGiB}) {
    EXPECT_NEAR(fit.seconds(bytes) / kLink.seconds(bytes), 1, 0.01) << bytes;
  }
}

TEST(Fit, TrustsANoisySampleLess) {
  std::vector<Sample> samples = sampled(kLink, 0);
  samples.back() = {kGiB, 1.5 * kLink.seconds(kGiB), 0.5};
  EXPECT_NEAR(fit_curve(samples).seconds(kGiB) / kLink.seconds(kGiB), 1, 0.01);
}

TEST(Fit, ExtrapolatesACliffAtTheLastSampleByItsRate) {
  const Curve truth = curve_of({{0, 8e-6, 1 / 50e9}, {768 * kMiB, 0, 1 / 10e9}});
  const double ratio = fit_curve(sampled(truth, 0)).seconds(16 * kGiB) / truth.seconds(16 * kGiB);
  EXPECT_THAT(ratio, testing::AllOf(testing::Ge(0.99), testing::Le(1.01)));
}

TEST(Fit, TakesSamplesInAnyOrderAndAveragesThoseOfOneSize) {
  const Curve fit = fit_curve(std::vector<Sample>{{2000, 3e-6, 0}, {1000, 1.5e-6, 0}, {1000, 2.5e-6, 0}});
  ASSERT_EQ(fit.measured.size(), 2);
  EXPECT_THAT(fit.measured[0], testing::FieldsAre(1000, testing::DoubleEq(2e-6)));
  EXPECT_NEAR(fit.seconds(3000), 4e-6, 1e-12);
}

TEST(Fit, PassesThroughALoneSample) {
  EXPECT_DOUBLE_EQ(fit_curve(std::vector<Sample>{{0, 3e-6, 0}}).seconds(kGiB), 3e-6);
  const Curve fit = fit_curve(std::vector<Sample>{{kMiB, 1e-4, 0}});
  EXPECT_DOUBLE_EQ(fit.seconds(kMiB), 1e-4);
  EXPECT_GT(fit.seconds(kGiB), 100 * fit.seconds(kMiB));
}

TEST(Fit, ANegativeResidualCostsNothingAndCountsAsError) {
  const Curve fit =
      fit_curve(std::vector<Sample>{{kMiB, -1e-5, 0}, {2 * kMiB, -2e-5, 0}}, std::vector<double>{1e-4, 2e-4});
  EXPECT_EQ(fit.seconds(kGiB), 0);
  EXPECT_NEAR(fit.error, 0.1, 1e-9);
}

TEST(Fit, StaysPhysicalOnAnySamples) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> seconds(-1e-4, 1e-3);
  for (unsigned round = 0; round < kSeeds; ++round) {
    std::vector<Sample> samples(1 + round % 12);
    std::generate(samples.begin(), samples.end(), [&] {
      const std::size_t bytes = random() >> (random() % 33);
      return Sample{bytes, random() % 8 == 0 ? 0 : seconds(random), 0.01};
    });
    expect_physical(fit_curve(samples));
  }
}

TEST(Fit, RefusesWhatCannotBeFitted) {
  for (const double bad : {std::numeric_limits<double>::infinity(), std::nan("")}) {
    const std::vector<Sample> samples{{1, bad, 0}};
    EXPECT_THAT([&] { return fit_curve(samples); }, test::fails_with(ErrorCode::invalid_argument, "finite"));
  }
  EXPECT_THAT([] { return fit_curve({}); }, test::fails_with(ErrorCode::invalid_argument, "one sample"));
}

}  // namespace
}  // namespace xferplan::detail
