// toml++ asserts things about its input that a damaged file makes false, just before it reports the damage.
// NDEBUG would turn those assertions into optimizer assumptions, so both forms are switched off.
#undef NDEBUG
#define TOML_ASSERT(condition) static_cast<void>(0)
#define TOML_HEADER_ONLY 1
#define TOML_FLOAT_CHARCONV 1     // The default builds a stringstream for every number.
#define TOML_MAX_NESTED_VALUES 8  // A profile nests three deep, and the parser recurses.

#include "planner/profile/profile_toml.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iterator>
#include <limits>
#include <optional>
#include <sstream>
#include <utility>

#include <fmt/format.h>
#include <toml++/toml.h>
#include <xferplan/error.hpp>

#include "base/names.hpp"
#include "base/one_line.hpp"
#include "base/units.hpp"

namespace xferplan::detail {
namespace {

constexpr double kMicrosecondsPerSecond = 1e6;
constexpr double kBytesPerGB = 1e9;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Each bound is far beyond any real machine, and keeps the planner's arithmetic finite.
constexpr double kMaxMicroseconds = 1e9;
constexpr double kMinGBPerSecond = 1e-6;
constexpr double kMaxError = 100;
constexpr double kMaxConstant = 1e9;
constexpr unsigned kMaxCpus = 1U << 20;

// The most that a plan can use.
constexpr unsigned kMaxKeyThreads = 1024;
constexpr unsigned kMaxKeyStreams = 4;

// toml++ bounds neither dotted keys, which it frees recursively, nor tables, which it searches linearly, nor
// values, of 100 bytes each. A real line has under 70 dots, and a real file about 4000 keys and values.
constexpr std::size_t kMaxDotsInLine = 256;
constexpr std::size_t kMaxMarks = 65536;

/// Calls visit(name, field) for each enumeration, and visit(name, field, largest) for each count, that tells
/// the curves of this key's path apart. Reading and writing both follow this one list.
template <typename Key, typename Visit>
void for_each_key_field(Key& key, const Visit& visit) {
  const PathInfo& path = kPaths[index_of(key.path)];
  if (path.direction) visit("direction", key.direction);
  if (path.memory) visit("memory", key.memory);
  if (path.store) visit("store", key.store);
  if (path.threads) visit("threads", key.threads, kMaxKeyThreads);
  if (path.streams) visit("streams", key.streams, kMaxKeyStreams);
  if (path.layout) visit("layout", key.layout);
}

// Reading.

/// What is wrong with the text. parse_profile() adds the file's name and the remedy.
struct Defect : std::runtime_error {
  Defect(std::size_t line, std::string_view problem)
      : std::runtime_error(line == 0 ? std::string(problem) : fmt::format("line {}: {}", line, problem)) {}
};

/// A value in the file, with its key for error messages.
class Field {
 public:
  Field(const toml::node& node, std::string_view key) : node_(&node), key_(key) {}

  [[noreturn]] void refuse(std::string_view problem) const {
    throw Defect(node_->source().begin.line, fmt::format("'{}' {}", key_, problem));
  }

  [[nodiscard]] Field operator[](std::string_view key) const {
    if (!node_->is_table()) refuse("must be a table");
    const toml::node* child = node_->as_table()->get(key);
    if (child == nullptr) throw Defect(node_->source().begin.line, fmt::format("'{}' is missing", key));
    return {*child, key};
  }

  [[nodiscard]] bool has(std::string_view key) const {
    if (!node_->is_table()) refuse("must be a table");
    return node_->as_table()->contains(key);
  }

  [[nodiscard]] bool is_array() const { return node_->is_array(); }

  [[nodiscard]] std::size_t size() const {
    if (!is_array()) refuse("must be an array");
    return node_->as_array()->size();
  }

  /// For an index below size().
  [[nodiscard]] Field element(std::size_t index, std::string_view name) const {
    return {(*node_->as_array())[index], name};
  }

  [[nodiscard]] const std::string& text() const {
    if (!node_->is_string()) refuse("must be text in quotes");
    return node_->as_string()->get();
  }

  [[nodiscard]] const std::string& name() const {
    if (text().find_first_not_of(" \t") == std::string::npos) refuse("must not be empty");
    return text();
  }

  [[nodiscard]] bool flag() const {
    if (!node_->is_boolean()) refuse("must be true or false");
    return node_->as_boolean()->get();
  }

  [[nodiscard]] double number(double least, double most) const {
    if (!node_->is_number()) refuse("must be a number");
    const double value = node_->is_integer() ? static_cast<double>(node_->as_integer()->get())
                                             : node_->as_floating_point()->get();
    if (std::isnan(value) || value < least || value > most) {
      refuse(fmt::format("is {}, but must be from {} to {}", value, least, most));
    }
    return value;
  }

  template <typename Integer>
  [[nodiscard]] Integer whole_number(Integer least, Integer most) const {
    const double value = number(static_cast<double>(least), static_cast<double>(most));
    if (value != std::floor(value)) refuse("must be a whole number");
    return static_cast<Integer>(value);
  }

  [[nodiscard]] std::size_t bytes() const { return whole_number<std::size_t>(0, kMaxRequestBytes); }
  [[nodiscard]] double seconds() const { return number(0, kMaxMicroseconds) / kMicrosecondsPerSecond; }

  /// Empty for an unknown lower-case name, which a later release may have added. Any other text is refused,
  /// so that a stray capital or space does not silently drop a curve.
  template <std::size_t kCount>
  [[nodiscard]] std::optional<std::size_t> index_in(const std::array<std::string_view, kCount>& names) const {
    const auto found = std::find(names.begin(), names.end(), text());
    if (found == names.end()) {
      if (!text().empty() &&
          text().find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") == std::string::npos) {
        return std::nullopt;
      }
      std::string choices;
      for (const std::string_view name : names) {
        choices.append(choices.empty() ? "" : ", ").append(name);
      }
      refuse(fmt::format("is \"{}\", but must be one of {}", one_line(text()), choices));
    }
    return static_cast<std::size_t>(found - names.begin());
  }

 private:
  const toml::node* node_;
  std::string_view key_;
};

using PathNames = std::array<std::string_view, kPaths.size()>;

/// A release that knows only CUDA thus finds no baseline in another back end's profile, and refuses it.
PathNames path_names(Backend backend) {
  PathNames names;
  std::transform(kPaths.begin(), kPaths.end(), names.begin(), [](const PathInfo& path) { return path.name; });
  if (backend == Backend::opencl) {
    names[index_of(Path::cuda)] = "opencl";
    names[index_of(Path::cuda_wake)] = "opencl_wake";
  }
  return names;
}

struct KeyFieldReader {
  Field table;
  bool* is_known;

  template <typename Enum>
  void operator()(std::string_view name, Enum& value) const {
    const std::optional<std::size_t> index = table[name].index_in(kNames<Enum>);
    *is_known = *is_known && index;
    value = static_cast<Enum>(index.value_or(0));
  }
  void operator()(std::string_view name, unsigned& count, unsigned largest) const {
    count = table[name].whole_number(1U, largest);
  }
};

/// Empty for a curve that this release does not know.
std::optional<CurveKey> read_key(const Field& table, Backend backend) {
  const std::optional<std::size_t> path = table["path"].index_in(path_names(backend));
  if (!path) return std::nullopt;
  CurveKey key{.path = static_cast<Path>(*path)};
  bool is_known = true;
  for_each_key_field(key, KeyFieldReader{table, &is_known});
  return is_known && has_curve(backend, key) ? std::optional(key) : std::nullopt;
}

std::vector<Segment> read_segments(const Field& list) {
  if (list.size() == 0) list.refuse("must hold at least one piece");
  std::vector<Segment> segments(list.size());
  for (std::size_t index = 0; index < segments.size(); ++index) {
    const Field segment = list.element(index, "pieces");
    if (!segment.is_array() || segment.size() != 3)
      segment.refuse("must hold [from_bytes, latency_us, gb_per_s] triples");
    const Field from = segment.element(0, "from_bytes");
    const double gb_per_s = segment.element(2, "gb_per_s").number(kMinGBPerSecond, kInfinity);
    segments[index] = {.from_bytes = from.bytes(),
                       .latency_seconds = segment.element(1, "latency_us").seconds(),
                       .seconds_per_byte = 1 / (gb_per_s * kBytesPerGB)};
    if (index == 0 && segments[index].from_bytes != 0) from.refuse("must be 0 in the first piece");
    if (index > 0 && segments[index].from_bytes <= segments[index - 1].from_bytes) {
      from.refuse("must rise from each piece to the next");
    }
  }
  return segments;
}

/// Reads 96, 4K or 32M.
std::optional<std::size_t> read_short_size(std::string_view word) {
  std::size_t unit = 1;
  if (word.ends_with('K') || word.ends_with('M')) {
    unit = word.back() == 'K' ? kKiB : kMiB;
    word.remove_suffix(1);
  }
  std::size_t count = SIZE_MAX;  // Kept on an error.
  const bool is_read = std::from_chars(word.begin(), word.end(), count).ptr == word.end();
  return is_read && count <= kMaxRequestBytes / unit ? std::optional(count * unit) : std::nullopt;
}

/// Reads 4K:8.375, or a time alone, which is for twice the size of the last of the earlier points.
std::optional<Point> read_point(std::string_view word, const std::vector<Point>& earlier) {
  std::optional<std::size_t> bytes;
  if (const std::size_t colon = word.find(':'); colon != std::string_view::npos) {
    bytes = read_short_size(word.substr(0, colon));
    word.remove_prefix(colon + 1);
  } else if (!earlier.empty() && earlier.back().bytes <= kMaxRequestBytes / 2) {
    bytes = 2 * earlier.back().bytes;
  }
  double time = -1;  // Kept on an error.
  const bool is_read = std::from_chars(word.begin(), word.end(), time).ptr == word.end();
  if (!bytes || !is_read || std::isnan(time) || time < 0 || time > kMaxMicroseconds) return std::nullopt;
  return Point{.bytes = *bytes, .seconds = time / kMicrosecondsPerSecond};
}

/// The points are most of a file's numbers, and toml++ reads one text far faster than arrays of pairs.
std::vector<Point> read_points(const Field& field) {
  const auto is_space = [](char c) { return c == ' ' || c == '\t' || c == '\n'; };
  const std::string& text = field.text();
  std::vector<Point> points;
  points.reserve(static_cast<std::size_t>(std::count(text.begin(), text.end(), ' ')) + 1);
  for (auto at = text.begin(); (at = std::find_if_not(at, text.end(), is_space)) != text.end();) {
    const auto start = std::exchange(at, std::find_if(at, text.end(), is_space));
    const std::string_view word(start, at);
    const std::optional<Point> point = read_point(word, points);
    if (!point) {
      field.refuse(
          fmt::format("holds '{}', but must hold sizes and microseconds, such as 4K:8.375", one_line(word)));
    }
    if (!points.empty() && point->bytes < points.back().bytes) field.refuse("must be in order of size");
    points.push_back(*point);
  }
  return points;
}

std::map<CurveKey, Curve> read_curves(const Field& root, Backend backend) {
  const Field tables = root["curve"];
  const Field count = root["curves"];
  if (count.bytes() != tables.size()) {
    count.refuse(fmt::format("is {}, but the file holds {}: it was cut short or edited", count.bytes(),
                             tables.size()));
  }
  std::map<CurveKey, Curve> curves;
  for (std::size_t index = 0; index < tables.size(); ++index) {
    const Field table = tables.element(index, "curve");
    const std::optional<CurveKey> key = read_key(table, backend);
    if (!key) continue;
    const auto [entry, is_new] = curves.try_emplace(*key);
    if (!is_new) table.refuse("repeats an earlier one with the same path and settings");
    entry->second.error = table["error"].number(0, kMaxError);
    entry->second.segments = read_segments(table["pieces"]);
    entry->second.measured = read_points(table["measured_us"]);
  }
  return curves;
}

Constants read_constants(const Field& table) {
  Constants constants;
  for (const auto& [name, value] : kConstantKeys) {
    if (table.has(name)) constants.*value = table[name].number(0, kMaxConstant);
  }
  return constants;
}

/// Every plan is judged against CUDA's own call.
void require_baselines(const ProfileData& profile) {
  for (const Direction direction : {Direction::up, Direction::down}) {
    for (const Memory memory : {Memory::pageable, Memory::pinned}) {
      if (profile.find({.path = Path::cuda, .direction = direction, .memory = memory}) == nullptr) {
        throw Defect(0, fmt::format(R"(no 'curve' has path = "{}", direction = "{}" and memory = "{}")",
                                    name_of(profile.machine.backend), name_of(direction), name_of(memory)));
      }
    }
  }
}

Backend read_backend(const Field& field) {
  const std::optional<std::size_t> index = field.index_in(kNames<Backend>);
  if (!index) field.refuse("names a back end that this release does not have");
  return static_cast<Backend>(*index);
}

ProfileData read_profile(const toml::table& document) {
  if (document.empty()) throw Defect(0, "it is empty");
  const Field root(document, "profile");
  static_cast<void>(root["format"].whole_number(1, kProfileFormat));

  ProfileData profile;
  profile.calibrated = root["calibrated"].text();
  profile.quick = root["quick"].flag();
  const Field machine = root["machine"];
  profile.machine.gpu = machine["gpu"].name();
  profile.machine.cpu = machine["cpu"].name();
  profile.machine.pci_bus_id = machine["pci_bus_id"].text();
  profile.machine.driver = machine["driver"].text();
  profile.machine.cpus = machine["cpus"].whole_number(1U, kMaxCpus);
  if (machine.has("backend")) profile.machine.backend = read_backend(machine["backend"]);
  if (root.has("constants")) profile.constants = read_constants(root["constants"]);
  profile.curves = read_curves(root, profile.machine.backend);
  profile.skipped_curves = root["curve"].size() - profile.curves.size();
  require_baselines(profile);
  return profile;
}

bool is_beyond_ascii(char byte) { return static_cast<unsigned char>(byte) >= 0x80; }

void check_lines(std::string_view text) {
  std::size_t dots_and_brackets = 0;
  std::size_t values = 0;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.substr(0, line.size() - 1).find('\r') != std::string_view::npos) {
      throw Defect(number, "it ends in CR alone, but TOML's lines end in LF or CRLF");
    }
    if (const std::size_t first = line.find_first_not_of(" \t");
        first != std::string_view::npos && is_beyond_ascii(line[first])) {
      throw Defect(number, "it starts with a character beyond ASCII");
    }
    const auto count = [](std::string_view part, char mark) {
      return static_cast<std::size_t>(std::count(part.begin(), part.end(), mark));
    };
    if (count(line, '.') > kMaxDotsInLine) {
      throw Defect(number,
                   fmt::format("over {} dots in a line: its keys are nested too deeply", kMaxDotsInLine));
    }
    // A key ends at an = or ] on its own line, so later dots create no table. npos + 1 is 0.
    const std::string_view keys = line.substr(0, std::max(line.rfind('=') + 1, line.rfind(']') + 1));
    dots_and_brackets += count(keys, '.') + count(line, '[');
    values += count(line, ',') + count(line, '=');
    if (std::max(dots_and_brackets, values) > kMaxMarks) {
      throw Defect(number, "it holds far more tables and numbers than a profile can");
    }
  }
}

toml::table parse_or_refuse(std::string_view text, std::string_view note = "") {
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw Defect(error.source().begin.line, one_line(error.description()).append(note));
  }
}

toml::table parse_toml(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  text.remove_prefix(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  check_lines(text);
  // toml++ 3.3 has undefined behaviour for a letter with an accent where a space may stand: at a line's
  // start, or outside quotes and comments. A question mark is legal only inside them.
  if (std::ranges::any_of(text, is_beyond_ascii)) {
    std::string masked(text);
    std::ranges::replace_if(masked, is_beyond_ascii, '?');
    static_cast<void>(parse_or_refuse(masked, " (a ? stands for any character beyond ASCII)"));
  }
  return parse_or_refuse(text);
}

/// The first `format` line's value, or 0. The line is parsed alone, as a later format may use later TOML.
double declared_format(std::string_view text) {
  for (std::size_t at = text.find("format"); at != std::string_view::npos; at = text.find("format", at)) {
    const std::size_t start = text.rfind('\n', at) + 1;  // npos + 1 is 0.
    const std::size_t end = std::min(text.find_first_of("\r\n", at), text.size());
    if (text.find_first_not_of(" \t\"'\xEF\xBB\xBF", start) == at) {
      try {
        // Asked for an integer, toml++ would cast a float of any size to one, which is undefined.
        return parse_toml(text.substr(start, end - start))["format"].value_or(0.0);
      } catch (const Defect&) {
        return 0;
      }
    }
    at = text.find('\n', at);
  }
  return 0;
}

// Writing.

/// Five digits are a hundred times finer than the quietest measurement.
double rounded(double value) {
  const std::string digits = fmt::format("{:.5g}", value);
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return value;
}

std::string toml_string(const std::string& text) {
  std::ostringstream out;
  out << toml::toml_formatter(toml::value<std::string>(text), toml::format_flags::allow_unicode_strings);
  return out.str();
}

std::string short_size(std::size_t bytes) {
  if (bytes == 0 || bytes % kKiB != 0) return fmt::to_string(bytes);
  return bytes % kMiB == 0 ? fmt::format("{}M", bytes / kMiB) : fmt::format("{}K", bytes / kKiB);
}

struct KeyFieldWriter {
  std::back_insert_iterator<std::string> out;

  template <typename Enum>
  void operator()(std::string_view name, Enum value) const {
    fmt::format_to(out, "{} = \"{}\"\n", name, name_of(value));
  }
  void operator()(std::string_view name, unsigned count, unsigned /*largest*/) const {
    fmt::format_to(out, "{} = {}\n", name, count);
  }
};

void write_curve(std::string& text, Backend backend, const CurveKey& key, const Curve& curve) {
  const auto out = std::back_inserter(text);
  fmt::format_to(out, "\n[[curve]]\npath = \"{}\"\n", path_names(backend)[index_of(key.path)]);
  for_each_key_field(key, KeyFieldWriter{out});
  // A stalled machine can measure what the reader would take for damage.
  fmt::format_to(out, "error = {}\npieces = [", rounded(std::min(curve.error, kMaxError)));
  for (const Segment& segment : curve.segments) {
    const double gb_per_s =
        segment.seconds_per_byte == 0 ? kInfinity : 1 / (segment.seconds_per_byte * kBytesPerGB);
    fmt::format_to(out, "{}[{}, {}, {}]", &segment == curve.segments.data() ? "" : ", ", segment.from_bytes,
                   rounded(segment.latency_seconds * kMicrosecondsPerSecond),
                   rounded(std::max(gb_per_s, kMinGBPerSecond)));
  }
  // A required string comes last, so that a file truncated inside the last table is invalid.
  text += "]\nmeasured_us = '";
  const Point* previous = nullptr;
  for (const Point& point : curve.measured) {
    if (previous != nullptr) text += ' ';
    if (previous == nullptr || point.bytes != 2 * previous->bytes) text += short_size(point.bytes) + ':';
    fmt::format_to(out, "{}", rounded(point.seconds * kMicrosecondsPerSecond));
    previous = &point;
  }
  text += "'\n";
}

}  // namespace

ProfileData parse_profile(std::string_view text, std::string_view file_name) {
  try {
    return read_profile(parse_toml(text));
  } catch (const Defect& defect) {
    if (const double format = declared_format(text); format > kProfileFormat) {
      throw Error(
          ErrorCode::newer_profile,
          fmt::format("profile {}: 'format' is {}, but this release reads up to {}; upgrade xferplan, or "
                      "run 'xferplan calibrate' to write a new profile",
                      one_line(file_name), format, kProfileFormat));
    }
    throw Error(ErrorCode::bad_profile,
                fmt::format("profile {}: {}; correct it, or run 'xferplan calibrate' to write a new profile",
                            one_line(file_name), defect.what()));
  }
}

std::string format_profile(const ProfileData& profile) {
  const Machine& machine = profile.machine;
  std::string text = fmt::format(
      "# An xferplan profile. Each piece is [from_bytes, latency_us, gb_per_s]. A GB is 1e9 bytes.\n"
      "# 'measured_us' holds bytes:microseconds. A time alone is for twice the bytes before it.\n"
      "format = {}\ncalibrated = {}\nquick = {}\ncurves = {}\n\n"
      "[machine]\ngpu = {}\ncpu = {}\npci_bus_id = {}\ndriver = {}\ncpus = {}\n",
      kProfileFormat, toml_string(profile.calibrated), profile.quick, profile.curves.size(),
      toml_string(machine.gpu), toml_string(machine.cpu), toml_string(machine.pci_bus_id),
      toml_string(machine.driver), machine.cpus);
  if (machine.backend != Backend::cuda) text += fmt::format("backend = \"{}\"\n", name_of(machine.backend));
  text += "\n[constants]\n";
  for (const auto& [name, value] : kConstantKeys) {
    text += fmt::format("{} = {}\n", name, profile.constants.*value);
  }
  for (const auto& [key, curve] : profile.curves) {
    write_curve(text, machine.backend, key, curve);
  }
  return text;
}

}  // namespace xferplan::detail
