// How the CUDA back end takes the answers of drivers that are not at hand. It needs no GPU.

#include <gmock/gmock.h>

#include <xferplan/error.hpp>

#include "engine/device/cuda/entry_points.hpp"
#include "engine/device/cuda/status.hpp"

namespace xferplan::detail {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

TEST(OlderDriver, BothVersionsAndBothRemediesAreNamed) {
  EXPECT_THAT(describe_driver_mismatch(13000, 12080),
              AllOf(HasSubstr("built with CUDA 13.0"), HasSubstr("only CUDA 12.8"),
                    HasSubstr("update the driver"), HasSubstr("build xferplan with CUDA 12.8")));
  EXPECT_THAT(describe_driver_mismatch(13000, 11080),
              AllOf(HasSubstr("11.8"), Not(HasSubstr("build xferplan"))));
  EXPECT_THAT(describe_driver_mismatch(13000, 0), HasSubstr("no NVIDIA driver"));
}

TEST(OlderDriver, AGreenStreamsContextIsFoundThoughTheUsualCallRefuses) {
  static int green = 0;
  EntryPoints api;
  api.stream_context = [](CUstream /*stream*/, CUcontext* /*context*/) { return CUDA_ERROR_NOT_SUPPORTED; };
  EXPECT_THROW(static_cast<void>(context_of(api, nullptr)), Error);

  api.stream_green_context = [](CUstream /*stream*/, void** found) {
    *found = &green;
    return CUDA_SUCCESS;
  };
  api.context_from_green = [](CUcontext* context, void* from) {
    *context = static_cast<CUcontext>(from);
    return CUDA_SUCCESS;
  };
  EXPECT_EQ(static_cast<void*>(context_of(api, nullptr)), &green);
}

}  // namespace
}  // namespace xferplan::detail
