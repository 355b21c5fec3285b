#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace xferplan::cli {

using Row = std::vector<std::string>;

/// Lines up the rows in columns. `alignment` has a '<' or a '>' for each column.
[[nodiscard]] std::string format_table(std::string_view alignment, const std::vector<Row>& rows);

}  // namespace xferplan::cli
