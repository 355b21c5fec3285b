// A process may hold several CUDA runtimes, in the global scope or each in a library's own. Every one has its
// own last error, so a call must reach the one that its caller uses.

#include "bindings/preload/runtime.hpp"

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <cstdio>

#include "bindings/preload/keep.hpp"

namespace xferplan::preload {
namespace {

constexpr std::array<std::array<const char*, 4>, 2> kNames{
    {{"cudaMemcpy", "cudaMemcpyAsync", "cudaMemcpy2D", "cudaMemcpy2DAsync"},
     {"cudaMemcpy_ptds", "cudaMemcpyAsync_ptsz", "cudaMemcpy2D_ptds", "cudaMemcpy2DAsync_ptsz"}}};

/// Every runtime defines it, and this library does not.
constexpr const char* kLandmark = "cudaStreamIsCapturing";

/// The code of one loaded file.
struct Code {
  [[nodiscard]] bool holds(std::uintptr_t address) const { return address - begin < bytes; }

  std::uintptr_t begin = 0;
  std::size_t bytes = 0;
};

struct Binding {
  Code caller;
  const char* version;
  Runtime runtime;
  const Binding* next;
};

std::atomic<const Binding*> bindings{nullptr};

/// A copy of the loader's record, since dlopen() may not be called while the loader lists its files.
struct LoadedFile {
  std::array<char, PATH_MAX> name{};
  Code code;
};

/// The first executable segment that `wanted` accepts. Its code is empty if there is none.
template <typename Wanted>
LoadedFile find_file(Wanted wanted) {
  struct Search {
    Wanted wanted;
    LoadedFile found;
  } search{wanted, {}};
  const auto visit = [](dl_phdr_info* file, std::size_t, void* data) {
    auto& [accepts, found] = *static_cast<Search*>(data);
    for (const ElfW(Phdr)* part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum; ++part) {
      const Code code{file->dlpi_addr + part->p_vaddr, part->p_memsz};
      if (part->p_type == PT_LOAD && (part->p_flags & PF_X) != 0 && accepts(code)) {
        std::snprintf(found.name.data(), found.name.size(), "%s", file->dlpi_name);
        found.code = code;
        return 1;
      }
    }
    return 0;
  };
  dl_iterate_phdr(visit, &search);
  return search.found;
}

LoadedFile file_at(const void* address) {
  return find_file([=](Code code) { return code.holds(reinterpret_cast<std::uintptr_t>(address)); });
}

/// Null for the program itself, whose scope is the global one.
void* reopen(const LoadedFile& file) {
  return file.name[0] != '\0' ? dlopen(file.name.data(), RTLD_LAZY | RTLD_NOLOAD) : nullptr;
}

void* landmark_in_scope_of(const LoadedFile& file, const char* version) {
  void* handle = reopen(file);
  if (handle == nullptr) {
    return nullptr;
  }
  void* landmark = dlvsym(handle, kLandmark, version);
  dlclose(handle);
  return landmark;
}

/// In the loader's order: the global scope, then the caller's.
void* find_landmark(const LoadedFile& caller, const char* version) {
  void* landmark = dlvsym(RTLD_NEXT, kLandmark, version);
  if (landmark == nullptr) {
    landmark = landmark_in_scope_of(caller, version);
  }
  // After a tail call, the return address lies in the caller's caller, which may know no runtime.
  for (int index = 0; landmark == nullptr; ++index) {
    const LoadedFile other = find_file([left = index](Code) mutable { return left-- == 0; });
    if (other.code.bytes == 0) {
      break;
    }
    landmark = landmark_in_scope_of(other, version);
  }
  return landmark;
}

/// The next definition, if it is not a runtime's but that of a library which wraps the runtime.
void* wrapper_of(const char* name) {
  void* next = dlsym(RTLD_NEXT, name);
  const auto global_runtime = reinterpret_cast<std::uintptr_t>(dlsym(RTLD_NEXT, kLandmark));
  return next != nullptr && !file_at(next).code.holds(global_runtime) ? next : nullptr;
}

const Runtime* bind(const void* caller, const char* version) {
  const LoadedFile file = file_at(caller);
  void* landmark = find_landmark(file, version);
  // Never closed, so the functions stay valid if the program unloads the library that brought them.
  void* handle = reopen(file_at(landmark));
  if (handle == nullptr) {
    return nullptr;
  }
  Runtime runtime{.copies = {}, .is_capturing = reinterpret_cast<decltype(Runtime::is_capturing)>(landmark)};
  for (std::size_t variant = 0; variant < kNames.size(); ++variant) {
    for (std::size_t form = 0; form < kNames[variant].size(); ++form) {
      void* wrapper = wrapper_of(kNames[variant][form]);
      runtime.copies[variant][form] = wrapper != nullptr ? wrapper : dlsym(handle, kNames[variant][form]);
    }
  }
  dlerror();  // NOLINT(concurrency-mt-unsafe): the thread's own. The program must not find these failures.

  // Code made at run time belongs to no file.
  const Code code = file.code.bytes > 0 ? file.code : Code{reinterpret_cast<std::uintptr_t>(caller), 1};
  Binding* binding = keep(Binding{code, version, runtime, bindings});
  while (!bindings.compare_exchange_weak(binding->next, binding)) {
  }
  return &binding->runtime;
}

}  // namespace

const Runtime* runtime_for(const void* caller, const char* version) {
  for (const Binding* binding = bindings; binding != nullptr; binding = binding->next) {
    if (binding->version == version && binding->caller.holds(reinterpret_cast<std::uintptr_t>(caller))) {
      return &binding->runtime;
    }
  }
  return bind(caller, version);
}

cudaError_t Call::forward() const {
  void* function = runtime->copies[per_thread ? 1 : 0][static_cast<unsigned>(form)];
  switch (form) {
    case Form::block:
      return reinterpret_cast<decltype(&cudaMemcpy)>(function)(dst, src, width, kind);
    case Form::block_async:
      return reinterpret_cast<decltype(&cudaMemcpyAsync)>(function)(dst, src, width, kind, stream);
    case Form::rectangle:
      return reinterpret_cast<decltype(&cudaMemcpy2D)>(function)(dst, dst_pitch, src, src_pitch, width, rows,
                                                                 kind);
    default:
      return reinterpret_cast<decltype(&cudaMemcpy2DAsync)>(function)(dst, dst_pitch, src, src_pitch, width,
                                                                      rows, kind, stream);
  }
}

}  // namespace xferplan::preload
