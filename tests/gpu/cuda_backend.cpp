#include <chrono>
#include <cstring>
#include <thread>

#include "tests/contract/backend.hpp"
#include "tests/gpu/kernels.hpp"
#include "tests/gpu/mapped_parts.hpp"
#include "tests/gpu/must.hpp"

namespace xferplan::test {
namespace {

cudaMemoryType type_of(const void* memory) {
  cudaPointerAttributes attributes{};
  must(cudaPointerGetAttributes(&attributes, memory));
  return attributes.type;
}

void queue_host_function(cudaStream_t stream, std::function<void()> function) {
  using Function = std::function<void()>;
  const auto run_once = [](void* owned) { (*std::unique_ptr<Function>(static_cast<Function*>(owned)))(); };
  must(cudaLaunchHostFunc(stream, run_once, new Function(std::move(function))));
}

/// An application with a CUDA runtime of its own.
class CudaBackend final : public Backend {
 public:
  Profile profile() override { return Profile::embedded(); }

  std::shared_ptr<std::byte> allocate(Kind kind, std::size_t bytes) override {
    void* memory = nullptr;
    if (kind == Kind::pinned) {
      must(cudaMallocHost(&memory, bytes));
      return {static_cast<std::byte*>(memory), cudaFreeHost};
    }
    must(kind == Kind::managed ? cudaMallocManaged(&memory, bytes) : cudaMalloc(&memory, bytes));
    return {static_cast<std::byte*>(memory), cudaFree};
  }

  std::shared_ptr<std::byte> map_parts(const std::vector<Part>& parts, bool reserved_apart) override {
    return map_cuda_parts(parts, reserved_apart);
  }

  bool is_pinned(const void* memory) override { return type_of(memory) == cudaMemoryTypeHost; }

  void copy(void* dst, const void* src, std::size_t bytes) override {
    must(cudaMemcpyAsync(dst, src, bytes, cudaMemcpyDefault, aside_.get()));
    must(cudaStreamSynchronize(aside_.get()));
  }

  std::shared_ptr<CUstream_st> create_stream(bool blocking) override { return make_stream(blocking); }

  void synchronize(Stream stream) override { must(cudaStreamSynchronize(stream.handle())); }

  void queue_slow_fill(void* memory, std::byte value, std::size_t bytes, Stream stream) override {
    const bool on_device = type_of(memory) == cudaMemoryTypeDevice;
    queue_host_function(stream.handle(), [=] {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      if (!on_device) {
        std::memset(memory, static_cast<int>(value), bytes);
      }
    });
    if (on_device) {
      must(cudaMemsetAsync(memory, static_cast<int>(value), bytes, stream.handle()));
    }
  }

  std::function<bool()> hold(Stream stream) override {
    if (latches_ == nullptr) {
      latches_ = allocate(Kind::pinned, kLatches * sizeof(Latch));
    }
    auto* const latch = new (latches_.get() + holds_++ % kLatches * sizeof(Latch)) Latch;
    must(queue_holding_kernel(latch, 2, stream.handle()));
    return [latch] {
      latch->released = true;
      return !latch->expired;
    };
  }

  std::function<void()> capture(Stream stream, const std::function<void()>& work) override {
    cudaGraph_t graph = nullptr;
    must(cudaStreamBeginCapture(stream.handle(), cudaStreamCaptureModeGlobal));
    try {
      work();
    } catch (...) {
      // A capture left open would fail every later test.
      cudaStreamEndCapture(stream.handle(), &graph);
      throw;
    }
    must(cudaStreamEndCapture(stream.handle(), &graph));
    cudaGraphExec_t launchable = nullptr;
    must(cudaGraphInstantiate(&launchable, graph));
    must(cudaGraphDestroy(graph));
    return [stream, owned = std::shared_ptr<CUgraphExec_st>(launchable, cudaGraphExecDestroy)] {
      must(cudaGraphLaunch(owned.get(), stream.handle()));
      must(cudaStreamSynchronize(stream.handle()));
    };
  }

 private:
  static std::shared_ptr<CUstream_st> make_stream(bool blocking) {
    cudaStream_t stream = nullptr;
    must(cudaStreamCreateWithFlags(&stream, blocking ? cudaStreamDefault : cudaStreamNonBlocking));
    return {stream, cudaStreamDestroy};
  }

  static constexpr std::size_t kLatches = 1024;

  std::shared_ptr<CUstream_st> aside_ = make_stream(false);
  std::shared_ptr<std::byte> latches_;
  std::size_t holds_ = 0;
};

}  // namespace

std::vector<std::string> backend_names() { return {"cuda"}; }

std::unique_ptr<Backend> open_backend(const std::string& /*name*/) {
  int devices = 0;
  return cudaGetDeviceCount(&devices) == cudaSuccess && devices > 0 ? std::make_unique<CudaBackend>()
                                                                    : nullptr;
}

}  // namespace xferplan::test
