// The part of fmt that its own library holds, compiled once for the whole project. Header-only fmt would
// compile it in every source file, and linking libfmt.so would make every user of xferplan install that.

#include <fmt/format-inl.h>

#include <locale>

// The templates that format.h declares and only format-inl.h defines. xferplan formats no wide strings.
namespace fmt::detail {

template auto dragonbox::to_decimal(float) noexcept -> dragonbox::decimal_fp<float>;
template auto dragonbox::to_decimal(double) noexcept -> dragonbox::decimal_fp<double>;
template auto thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
template auto decimal_point_impl<char>(locale_ref) -> char;

#if FMT_VERSION >= 100000 && FMT_VERSION < 110100
template void vformat_to(buffer<char>&, string_view, vformat_args<>::type, locale_ref);
#endif

}  // namespace fmt::detail

#if FMT_VERSION < 120000
template fmt::detail::locale_ref::locale_ref(const std::locale&);
template auto fmt::detail::locale_ref::get<std::locale>() const -> std::locale;
#else
template auto fmt::locale_ref::get<std::locale>() const -> std::locale;
#endif
