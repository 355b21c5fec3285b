#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Draws charts, and knows nothing of profiles. Every string that it is given is plain text.

namespace xferplan::cli::report {

/// Text made safe for HTML and SVG, in an element or in a quoted attribute.
[[nodiscard]] std::string escaped(std::string_view text);

/// style.hpp has a light and a dark value for each.
enum class Colour : std::uint8_t { blue, orange, green, purple, red, grey };

struct Mark {
  double x = 0;
  double y = 0;
  std::string tip = {};  ///< Shown under the pointer.
};

struct Series {
  std::string name;
  Colour colour = Colour::blue;
  std::vector<Mark> line = {};
  std::vector<Mark> dots = {};
  bool dashed = false;
};

struct Axis {
  struct Tick {
    double value = 0;
    std::string label;
  };

  std::string title;
  bool logarithmic = false;
  std::vector<Tick> ticks;  ///< Two or more, rising. The first and the last are the axis's ends.
};

/// From 0, or from `least` if that is negative, to at least `most`, in round steps.
[[nodiscard]] Axis linear_axis(std::string title, std::string_view suffix, double most, double least = 0);
/// Both hold `least` to `most`.
[[nodiscard]] Axis size_axis(double least, double most);
[[nodiscard]] Axis time_axis(std::string title, double least, double most);

/// Marks outside the axes are left out.
struct Plot {
  std::string title;
  Axis x;
  Axis y;
  std::vector<Series> series;
};

struct Grid {
  struct Cell {
    Colour colour = Colour::blue;
    double strength = 1;  ///< From 0 to 1.
    std::string text = {};
    std::string tip = {};
    bool outlined = false;
  };
  struct Row {
    std::string name;
    std::vector<Cell> cells;  ///< One for each column.
  };

  std::string title;
  std::string row_title;
  std::string column_title;
  std::vector<std::string> columns = {};
  std::vector<Row> rows = {};
  std::vector<Series> legend = {};
};

inline constexpr int kChartWidth = 440;

/// SVG elements that fill kChartWidth by `height`.
struct Chart {
  std::string title;
  std::string elements;
  double height = 0;
};

[[nodiscard]] Chart draw(const Plot& plot);
[[nodiscard]] Chart draw(const Grid& grid);

/// An <svg> for a page that has kChartStyle.
[[nodiscard]] std::string inline_svg(const Chart& chart);
/// A whole SVG file, with the charts side by side under a heading and above lines of small print.
[[nodiscard]] std::string standalone_svg(std::string_view heading, const std::vector<Chart>& charts,
                                         const std::vector<std::string>& small_print);

}  // namespace xferplan::cli::report
