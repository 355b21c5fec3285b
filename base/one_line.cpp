#include "base/one_line.hpp"

#include <cwchar>
#include <locale>
#include <string>
#include <string_view>

namespace xferplan::detail {
namespace {

struct Character {
  char32_t code = 0;
  std::size_t bytes = 1;
};

/// A byte that starts no UTF-8 character counts as U+0000.
Character first_of(std::u8string_view text) {
  const auto& utf8 = std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  std::mbstate_t state{};
  const char8_t* next = nullptr;
  char32_t code = 0;
  char32_t* decoded_end = nullptr;
  utf8.in(state, text.data(), text.data() + text.size(), next, &code, &code + 1, decoded_end);
  return decoded_end == &code ? Character{} : Character{code, static_cast<std::size_t>(next - text.data())};
}

bool is_printable(char32_t code) {
  const auto within = [code](char32_t first, char32_t last) { return first <= code && code <= last; };
  const bool is_control = within(0, 0x1f) || within(0x7f, 0x9f);
  const bool is_line_separator = within(0x2028, 0x2029);
  const bool is_surrogate = within(0xd800, 0xdfff);
  const bool is_noncharacter = within(0xfdd0, 0xfdef) || (code & 0xfffe) == 0xfffe;
  return !is_control && !is_line_separator && !is_surrogate && !is_noncharacter;
}

}  // namespace

std::string one_line(std::string_view text, std::size_t max_length) {
  const std::u8string units(text.begin(), text.end());
  std::string line;
  for (std::size_t offset = 0; offset < text.size();) {
    const auto [code, bytes] = first_of(std::u8string_view(units).substr(offset));
    if (offset + bytes > max_length) {
      return line + "...";
    }
    line += is_printable(code) ? text.substr(offset, bytes) : "?";
    offset += bytes;
  }
  return line;
}

}  // namespace xferplan::detail
