#pragma once

#include <nanobind/nanobind.h>

namespace xferplan::python {

/// Adds read_file and write_file.
void bind_files(nanobind::module_& module);

}  // namespace xferplan::python
