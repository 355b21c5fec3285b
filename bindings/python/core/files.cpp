#include "bindings/python/core/files.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>

#include <cstdint>
#include <optional>
#include <xferplan/files.hpp>

#include "bindings/python/core/signals.hpp"
#include "bindings/python/core/view.hpp"
#include "bindings/python/core/without_gil.hpp"

namespace xferplan::python {
namespace {

using namespace nb::literals;

std::uint64_t offset_from(std::uint64_t offset) { return offset; }

FileOffset offset_from(std::optional<std::uint64_t> offset) {
  return offset ? FileOffset(*offset) : kCurrentPosition;
}

FileProgress progress_for(bool handles_signals) {
  if (!handles_signals) {
    return nullptr;
  }
  return [](std::size_t /*bytes*/) {
    run_signal_handlers();
    return true;
  };
}

/// For a packed array on a GPU.
template <typename File, typename Offset>
void bind_for(nb::module_& module) {
  const auto read = [](const View& dst, const File& file, Offset offset, bool handles_signals) {
    gpu::use(dst.gpu_stream->device, [&] {
      copy_from_file(reinterpret_cast<void*>(dst.layout.address), file, offset_from(offset),
                     dst.layout.bytes(), dst.gpu_stream->stream, {}, progress_for(handles_signals));
    });
  };
  const auto write = [](const File& file, const View& src, Offset offset, bool handles_signals) {
    gpu::use(src.gpu_stream->device, [&] {
      copy_to_file(file, offset_from(offset), reinterpret_cast<const void*>(src.layout.address),
                   src.layout.bytes(), src.gpu_stream->stream, {}, progress_for(handles_signals));
    });
  };
  const nb::call_guard<WithoutGil> unlocked;
  module.def("read_file", read, "dst"_a, "file"_a, "offset"_a.none(), "handles_signals"_a, unlocked);
  module.def("write_file", write, "file"_a, "src"_a, "offset"_a.none(), "handles_signals"_a, unlocked);
}

}  // namespace

void bind_files(nb::module_& module) {
  bind_for<int, std::optional<std::uint64_t>>(module);
  bind_for<std::filesystem::path, std::uint64_t>(module);
}

}  // namespace xferplan::python
