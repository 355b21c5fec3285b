#include "tests/contract/async_contract.hpp"
#include "tests/gpu/driver_call.hpp"

namespace xferplan::test {
namespace {

#if CUDART_VERSION >= 12050
TEST_P(Async, AGreenContextsStreamGetsItsBytesByEveryRoute) {
  const Options blocking = forcing(staged());
  CUdevResource whole{};
  CALL_DRIVER(cuDeviceGetDevResource, 0, &whole, CU_DEV_RESOURCE_TYPE_SM);
  CUdevResource part{};
  unsigned parts = 1;
  CALL_DRIVER(cuDevSmResourceSplitByCount, &part, &parts, &whole, nullptr, 0, 8);
  CUdevResourceDesc description = nullptr;
  CALL_DRIVER(cuDevResourceGenerateDesc, &description, &part, 1);
  CUgreenCtx green = nullptr;
  CALL_DRIVER(cuGreenCtxCreate, &green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
  CUstream stream = nullptr;
  CALL_DRIVER(cuGreenCtxStreamCreate, &stream, green, CU_STREAM_NON_BLOCKING, 0);

  for (const Direction direction : kUpAndDown) {
    EXPECT_EQ(Trial(backend(), direction).run(blocking, stream).route, Route::staged);
    const Trial queued(backend(), direction);
    queue(queued, {.context = &context(), .timed = true}, stream).wait();
    EXPECT_TRUE(has_arrived(queued));
  }
  must(cudaStreamDestroy(stream));
  CALL_DRIVER(cuGreenCtxDestroy, green);
}
#endif

}  // namespace
}  // namespace xferplan::test
