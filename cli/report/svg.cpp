#include "cli/report/svg.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/names.hpp"
#include "base/one_line.hpp"
#include "base/size_text.hpp"
#include "cli/report/style.hpp"

namespace xferplan::cli::report {
namespace {

using fmt::format;

constexpr double kLineHeight = 18;
/// A guess on the wide side, since the reader's font is not known.
constexpr double kLetterWidth = 6.9;
/// Leaves room for half of the last tick's label.
constexpr double kRight = kChartWidth - 28;
constexpr double kMostSteps = 6;

std::string text(double x, double y, std::string_view style, std::string_view words) {
  return words.empty()
             ? ""
             : format(R"(<text x="{:.1f}" y="{:.1f}" class="{}">{}</text>)", x, y, style, escaped(words));
}

std::string upright_text(double middle, std::string_view words) {
  return format(R"svg(<g transform="rotate(-90)">{}</g>)svg", text(-middle, 11, "middle", words));
}

std::string path(std::string_view style, std::string_view steps) {
  return format("<path class=\"{}\" d=\"{}\"/>\n", style, steps);
}

std::string line_style(const Series& series) {
  return format("line c{}{}", detail::index_of(series.colour), series.dashed ? " dashed" : "");
}

std::string dot(double x, double y, Colour colour, std::string_view tip) {
  return format(R"(<circle class="dot c{}" cx="{:.1f}" cy="{:.1f}" r="3"><title>{}</title></circle>)",
                detail::index_of(colour), x, y, escaped(tip));
}

std::string box(double x, double y, double width, double height, const Grid::Cell& cell) {
  // Never so strong that the text on it is hard to read.
  const double opacity = 0.55 * cell.strength;
  return format(R"(<rect class="cell c{}{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" rx="2" )"
                R"(fill-opacity="{:.2f}"><title>{}</title></rect>)",
                detail::index_of(cell.colour), cell.outlined ? " outlined" : "", x, y, width, height, opacity,
                escaped(cell.tip)) +
         text(x + width / 2, y + height / 2 + 4, "value", cell.text);
}

/// The title, and under it the legend, on as many lines as that takes.
Chart headed(const std::string& title, const std::vector<Series>& legend) {
  Chart chart{title, text(0, 14, "title", title), 14};
  double x = kChartWidth;
  for (const Series& series : legend) {
    const double width = 22 + kLetterWidth * static_cast<double>(series.name.size());
    if (x + width > kChartWidth) {
      x = 0;
      chart.height += kLineHeight;
    }
    const double y = chart.height - 2;
    if (!series.line.empty()) chart.elements += path(line_style(series), format("M{:.1f} {}h16", x, y));
    if (!series.dots.empty()) chart.elements += dot(x + 8, y, series.colour, series.name);
    if (series.line.empty() && series.dots.empty()) chart.elements += box(x, y - 6, 16, 12, {series.colour});
    chart.elements += text(x + 21, y + 4, "key", series.name);
    x += width + 8;
  }
  chart.height += kLineHeight;
  return chart;
}

/// From 0 at the axis's start to 1 at its end.
double along(const Axis& axis, double value) {
  const auto scaled = [&](double it) { return axis.logarithmic ? std::log(it) : it; };
  const double start = scaled(axis.ticks.front().value);
  return (scaled(value) - start) / (scaled(axis.ticks.back().value) - start);
}

/// Ticks at powers of `base`, with as many powers between two as keeps them few.
template <typename Label>
Axis power_axis(std::string title, double base, double least, double most, Label label) {
  constexpr double kRounding = 1e-9;
  const double first = std::floor(std::log(least) / std::log(base) + kRounding);
  const double powers = std::max(1.0, std::ceil(std::log(most) / std::log(base) - kRounding) - first);
  const double stride = std::ceil(powers / kMostSteps);
  Axis axis{std::move(title), true, {}};
  for (int step = 0; (step - 1) * stride < powers; ++step) {
    const double value = std::pow(base, first + step * stride);
    axis.ticks.push_back({value, label(value)});
  }
  return axis;
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char c : detail::one_line(text, text.size())) {
    safe += std::string_view("<>&\"").find(c) == std::string_view::npos ? std::string(1, c)
                                                                        : format("&#{};", int{c});
  }
  return safe;
}

Axis linear_axis(std::string title, std::string_view suffix, double most, double least) {
  least = std::min(least, 0.0);
  most = std::max(most, 1e-3);
  const double rough = (most - least) / kMostSteps;
  double step = std::pow(10, std::floor(std::log10(rough)));
  for (const double factor : {2.0, 2.5, 2.0}) {
    step *= step < rough ? factor : 1;
  }
  Axis axis{std::move(title), false, {}};
  for (auto index = static_cast<int>(std::floor(least / step)); (index - 1) * step < most; ++index) {
    axis.ticks.push_back({index * step, format("{:g}{}", index * step, suffix)});
  }
  return axis;
}

Axis size_axis(double least, double most) {
  return power_axis("size of the copy", 4, std::max(least, 1.0), std::max(most, 1.0),
                    [](double bytes) { return detail::format_size(static_cast<std::size_t>(bytes)); });
}

Axis time_axis(std::string title, double least, double most) {
  return power_axis(std::move(title), 10, std::max(least, 1e-9), std::max(most, 1e-9),
                    detail::format_seconds);
}

Chart draw(const Plot& plot) {
  constexpr double kHeight = 215;
  const double left = plot.y.logarithmic ? 66 : 50;
  Chart chart = headed(plot.title, plot.series);
  const double bottom = chart.height + kHeight;
  const auto x_of = [&](double value) { return left + along(plot.x, value) * (kRight - left); };
  const auto y_of = [&](double value) { return bottom - along(plot.y, value) * kHeight; };
  const auto shows = [&](const Mark& mark) {
    return std::abs(along(plot.x, mark.x) - 0.5) < 0.501 && std::abs(along(plot.y, mark.y) - 0.5) < 0.501;
  };

  std::string& svg = chart.elements;
  for (const auto& [value, label] : plot.x.ticks) {
    svg += text(x_of(value), bottom + 16, "middle", label) +
           path("rule", format("M{:.1f} {}v-{}", x_of(value), bottom, kHeight));
  }
  for (const auto& [value, label] : plot.y.ticks) {
    svg += text(left - 6, y_of(value) + 4, "end", label) +
           path("rule", format("M{} {:.1f}H{}", left, y_of(value), kRight));
  }
  svg += text((left + kRight) / 2, bottom + 34, "middle", plot.x.title) +
         upright_text(bottom - kHeight / 2, plot.y.title);
  // The first series matters most, so it is drawn last.
  std::for_each(plot.series.rbegin(), plot.series.rend(), [&](const Series& series) {
    std::string steps;
    for (const Mark& mark : series.line) {
      if (shows(mark))
        steps += format("{}{:.1f} {:.1f}", steps.empty() ? 'M' : ' ', x_of(mark.x), y_of(mark.y));
    }
    if (!steps.empty()) svg += path(line_style(series), steps);
    for (const Mark& mark : series.dots) {
      if (shows(mark)) svg += dot(x_of(mark.x), y_of(mark.y), series.colour, mark.tip);
    }
  });
  chart.height = bottom + 40;
  return chart;
}

Chart draw(const Grid& grid) {
  constexpr double kRowHeight = 22;
  Chart chart = headed(grid.title, grid.legend);
  double left = 0;
  for (const Grid::Row& row : grid.rows) {
    left = std::max(left,
                    kLetterWidth * static_cast<double>(row.name.size()) + (grid.row_title.empty() ? 0 : 30));
  }
  const double width = (kChartWidth - 18 - left) / static_cast<double>(grid.columns.size());
  const auto x_of = [&](std::size_t column) { return left + width * static_cast<double>(column); };
  const double top = chart.height - 4;
  double y = top;
  for (const Grid::Row& row : grid.rows) {
    chart.elements += text(left - 6, y + 14, "end", row.name);
    for (std::size_t column = 0; column < row.cells.size(); ++column) {
      chart.elements += box(x_of(column), y, width - 2, kRowHeight - 2, row.cells[column]);
    }
    y += kRowHeight;
  }
  for (std::size_t column = 0; column < grid.columns.size(); ++column) {
    chart.elements += text(x_of(column) + width / 2 - 1, y + 14, "middle", grid.columns[column]);
  }
  chart.elements += text((left + kChartWidth) / 2, y + 32, "middle", grid.column_title) +
                    upright_text((top + y) / 2, grid.row_title);
  chart.height = y + 38;
  return chart;
}

std::string inline_svg(const Chart& chart) {
  return format("<svg viewBox=\"0 0 {} {}\" role=\"img\" aria-label=\"{}\">\n{}</svg>\n", kChartWidth,
                chart.height, escaped(chart.title), chart.elements);
}

std::string standalone_svg(std::string_view heading, const std::vector<Chart>& charts,
                           const std::vector<std::string>& small_print) {
  constexpr int kMargin = 18;
  constexpr int kTop = 48;
  std::string body = text(kMargin, 30, "heading", heading);
  int width = kMargin;
  double height = 0;
  for (const Chart& chart : charts) {
    body += format("\n<g transform=\"translate({} {})\">{}</g>\n", width, kTop, chart.elements);
    width += kChartWidth + kMargin;
    height = std::max(height, kTop + chart.height + kLineHeight);
  }
  for (const std::string& line : small_print) {
    body += text(kMargin, height, "", line);
    height += kLineHeight;
  }
  // It brings its own background, since the page around it may not follow the browser's colour scheme.
  return format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"-1 -1 {2} {3}\" "
      "role=\"img\">\n"
      "<title>{4}</title>\n<style>{5}</style>\n<rect class=\"paper\" width=\"{0}\" height=\"{1}\" "
      "rx=\"6\"/>\n{6}\n</svg>\n",
      width, height, width + 2, height + 2, escaped(heading), kChartStyle, body);
}

}  // namespace xferplan::cli::report
