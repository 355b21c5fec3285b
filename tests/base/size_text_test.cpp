#include "base/size_text.hpp"

#include <initializer_list>
#include <utility>

#include "base/units.hpp"
#include "tests/planner/errors.hpp"

namespace xferplan::detail {
namespace {

void expect_sizes(std::initializer_list<std::pair<std::string_view, std::size_t>> cases) {
  for (const auto& [text, bytes] : cases) {
    EXPECT_EQ(parse_size(text), bytes) << text;
  }
}

void expect_refused(std::initializer_list<std::string_view> texts, std::string_view cause,
                    ErrorCode code = ErrorCode::invalid_argument) {
  for (const std::string_view text : texts) {
    EXPECT_THAT([text] { return parse_size(text); }, test::fails_with(code, cause)) << text;
  }
}

TEST(SizeText, ReadsPlainBytes) {
  expect_sizes({{"0", 0}, {"96", 96}, {"96B", 96}, {"1 byte", 1}, {"+7 Bytes", 7}, {"010", 10}, {"2.0", 2}});
}

TEST(SizeText, UnitsWithABAreDecimal) {
  expect_sizes({{"4kB", 4000},
                {"4KB", 4000},
                {"3mb", 3'000'000},
                {"1.5 GB", 1'500'000'000},
                {"2TB", 2'000'000'000'000},
                {"2 megabytes", 2'000'000}});
}

TEST(SizeText, BareLettersAndUnitsWithAnIAreBinary) {
  expect_sizes({{"4k", 4096},
                {"700MiB", 700 * kMiB},
                {"700mib", 700 * kMiB},
                {"64Mi", 64 * kMiB},
                {".5G", 512 * kMiB},
                {"1T", 1024 * kGiB},
                {"1 gibibyte", kGiB}});
}

TEST(SizeText, ReadsExponentsAndGroupedDigits) {
  expect_sizes({{"1e9", 1'000'000'000},
                {"2.5E+3", 2500},
                {"1500e-3kB", 1500},
                {"0e999", 0},
                {"1_000_000", 1'000'000},
                {"1,048,576", kMiB},
                {"1 048 576 B", kMiB},
                {"1'024k", kMiB},
                {"1,000.5kB", 1'000'500}});
}

TEST(SizeText, IgnoresTheSpacesOfPastedText) {
  expect_sizes({{"  4 \t KiB\r\n", 4096}, {"4\u00A0KiB", 4096}, {"1\u202F024\u2009B", 1024}});
}

TEST(SizeText, RoundsAFractionOfAUnitOnceToTheNearestByte) {
  expect_sizes({{"0.1k", 102}, {"0.7k", 717}, {"1.0005kB", 1001}, {"1.00049999999999999999kB", 1000}});
}

TEST(SizeText, RefusesWhatIsNoSize) {
  expect_refused({"", " \t"}, "is empty");
  expect_refused({"-1", "-0.5GB", "\u22124k"}, "is negative");
  expect_refused({"MiB", ".", "nan", "inf", "++1"}, "does not start with a number");
  expect_refused({"4x", "0x10", "1.2.3", "4kk", "1e", "4 KiB each", "1GB/s"}, "where its unit should be");
  expect_refused({"1.5", "0.5B", "1e-1", "0.0001k"}, "not a whole number");
  expect_refused({std::string(5000, '0')}, "too long");
}

TEST(SizeText, RefusesToGuess) {
  expect_refused({"1,5GB", "1,500", "1.500", "1Gb", "8Mib"}, "ambiguous");
  expect_refused({"1 2", "1,00,000", "1024 512"}, "not thousands");
  expect_refused({"10Gbit", "8 bits"}, "in bits");
}

TEST(SizeText, StopsAtTheLargestRequest) {
  EXPECT_EQ(parse_size("256TiB"), kMaxRequestBytes);
  expect_refused({"281474976710657", "256.0000000000000001TiB", "1PB", "18446744073709551616", "1e99999"},
                 "too large", ErrorCode::out_of_range);
}

TEST(SizeText, KeepsControlCharactersOutOfItsMessage) { expect_refused({"4\x1b[2J\nk"}, "'4?[2J?k'"); }

TEST(SizeText, PrintsThreeDigitsInTheBestUnit) {
  EXPECT_EQ(format_size(0), "0 B");
  EXPECT_EQ(format_size(1023), "1023 B");
  EXPECT_EQ(format_size(1536 * kKiB), "1.5 MiB");
  EXPECT_EQ(format_size(kGiB - 1), "1 GiB");
  EXPECT_EQ(format_seconds(0), "0 s");
  EXPECT_EQ(format_seconds(7.24e-6), "7.24 us");
  EXPECT_EQ(format_seconds(999.7e-6), "1 ms");
  EXPECT_EQ(format_seconds(1234), "1234 s");
  EXPECT_EQ(format_rate(52.34e9), "52.3 GB/s");
  EXPECT_EQ(format_rate(2.5e12), "2500 GB/s");
}

TEST(SizeText, ReadsWhatItPrints) {
  for (std::size_t bytes = 1; bytes < kMaxRequestBytes; bytes += bytes / 7 + 1) {
    const auto exact = static_cast<double>(bytes);
    EXPECT_NEAR(static_cast<double>(parse_size(format_size(bytes))), exact, 0.005 * exact);
  }
}

}  // namespace
}  // namespace xferplan::detail
