/* Uses the whole C API of release 0.1. Never edit it: see README.md. Its first argument is format1.toml. */

#undef NDEBUG

#include <assert.h>
#include <cuda_runtime_api.h>
#include <string.h>
#include <xferplan.h>

#define SKIPPED 77
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define OK(call) assert((call) == XFERPLAN_OK)

/* The constants count up from 0. */
#define CHECK_CONSTANTS(...)                                                                 \
  do {                                                                                       \
    const int values[] = {__VA_ARGS__};                                                      \
    for (int index = 0; index < (int)COUNT(values); ++index) assert(values[index] == index); \
  } while (0)

/* Other languages repeat each struct, so a field keeps its place and its type. */
#define CHECK_FIELD(object, offset, type, field)                                                   \
  do {                                                                                             \
    type* const address = &(object).field;                                                         \
    assert((char*)address - (char*)&(object) == (offset) && sizeof(object).field == sizeof(type)); \
  } while (0)

static void check_constants(void) {
  CHECK_CONSTANTS(XFERPLAN_OK, XFERPLAN_ERROR_INVALID_ARGUMENT, XFERPLAN_ERROR_OUT_OF_RANGE,
                  XFERPLAN_ERROR_NO_DRIVER, XFERPLAN_ERROR_NO_DEVICE, XFERPLAN_ERROR_BAD_PROFILE,
                  XFERPLAN_ERROR_NEWER_PROFILE, XFERPLAN_ERROR_IO, XFERPLAN_ERROR_CUDA,
                  XFERPLAN_ERROR_OUT_OF_MEMORY, XFERPLAN_ERROR_CANCELLED);
  assert(XFERPLAN_ERROR_UNEXPECTED == 255);
  CHECK_CONSTANTS(XFERPLAN_DIRECTION_UP, XFERPLAN_DIRECTION_DOWN, XFERPLAN_DIRECTION_DEVICE,
                  XFERPLAN_DIRECTION_HOST);
  CHECK_CONSTANTS(XFERPLAN_MEMORY_PAGEABLE, XFERPLAN_MEMORY_PINNED, XFERPLAN_MEMORY_UNTOUCHED,
                  XFERPLAN_MEMORY_FILE_MAPPED, XFERPLAN_MEMORY_MANAGED);
  CHECK_CONSTANTS(XFERPLAN_ROUTE_DIRECT, XFERPLAN_ROUTE_STAGED, XFERPLAN_ROUTE_REGISTERED,
                  XFERPLAN_ROUTE_KERNEL, XFERPLAN_ROUTE_GAPS);
  CHECK_CONSTANTS(XFERPLAN_STORE_CACHED, XFERPLAN_STORE_STREAMING, XFERPLAN_STORE_DEMOTING);
  CHECK_CONSTANTS(XFERPLAN_SCATTER_COPY_ENGINE, XFERPLAN_SCATTER_IN_PLACE, XFERPLAN_SCATTER_SCRATCH);
  CHECK_CONSTANTS(XFERPLAN_FALLBACK_NONE, XFERPLAN_FALLBACK_DISABLED, XFERPLAN_FALLBACK_CAPTURE,
                  XFERPLAN_FALLBACK_FOREIGN_CONTEXT, XFERPLAN_FALLBACK_PINNED_MEMORY,
                  XFERPLAN_FALLBACK_THREADS, XFERPLAN_FALLBACK_DEVICE_MEMORY, XFERPLAN_FALLBACK_KERNELS,
                  XFERPLAN_FALLBACK_BACKED_OFF);
}

static void check_fields(void) {
  xferplan_plan plan;
  CHECK_FIELD(plan, 0, size_t, struct_size);
  CHECK_FIELD(plan, 8, size_t, bytes);
  CHECK_FIELD(plan, 16, size_t, chunk_bytes);
  CHECK_FIELD(plan, 24, uint64_t, pin_pays_from_copy);
  CHECK_FIELD(plan, 32, double, predicted_seconds);
  CHECK_FIELD(plan, 40, double, baseline_seconds);
  CHECK_FIELD(plan, 48, double, waiting_seconds);
  CHECK_FIELD(plan, 56, double, copy_seconds);
  CHECK_FIELD(plan, 64, double, host_seconds);
  CHECK_FIELD(plan, 72, double, link_seconds);
  CHECK_FIELD(plan, 80, int32_t, direction);
  CHECK_FIELD(plan, 84, int32_t, memory);
  CHECK_FIELD(plan, 88, int32_t, route);
  CHECK_FIELD(plan, 92, int32_t, store);
  CHECK_FIELD(plan, 96, int32_t, scatter);
  CHECK_FIELD(plan, 100, int32_t, fallback);
  CHECK_FIELD(plan, 104, int32_t, slots);
  CHECK_FIELD(plan, 108, int32_t, streams);
  CHECK_FIELD(plan, 112, int32_t, threads);
  CHECK_FIELD(plan, 116, int32_t, examined);
  CHECK_FIELD(plan, 120, int32_t, may_block);
  CHECK_FIELD(plan, 124, int32_t, timed);

  xferplan_options options;
  CHECK_FIELD(options, 0, size_t, struct_size);
  CHECK_FIELD(options, 8, const xferplan_plan*, plan);
  CHECK_FIELD(options, 16, int32_t, allow_register);
  CHECK_FIELD(options, 20, int32_t, copy_engines_only);
  CHECK_FIELD(options, 24, int32_t, timed);

  xferplan_request request;
  CHECK_FIELD(request, 0, size_t, struct_size);
  CHECK_FIELD(request, 8, size_t, bytes);
  CHECK_FIELD(request, 16, size_t, piece_bytes);
  CHECK_FIELD(request, 24, size_t, dst_pitch);
  CHECK_FIELD(request, 32, size_t, src_pitch);
  CHECK_FIELD(request, 40, int32_t, direction);
  CHECK_FIELD(request, 44, int32_t, memory);
  CHECK_FIELD(request, 48, int32_t, allow_register);
  CHECK_FIELD(request, 52, int32_t, copy_engines_only);

  xferplan_dimension dimension;
  CHECK_FIELD(dimension, 0, size_t, count);
  CHECK_FIELD(dimension, 8, ptrdiff_t, dst_stride);
  CHECK_FIELD(dimension, 16, ptrdiff_t, src_stride);

  xferplan_piece piece;
  CHECK_FIELD(piece, 0, void*, dst);
  CHECK_FIELD(piece, 8, const void*, src);
  CHECK_FIELD(piece, 16, size_t, bytes);
  assert(sizeof dimension == 24 && sizeof piece == 24);
}

/* Its structs have the sizes of release 0.1, as those of a program that was built then. */
static void check_planning(const char* stored_profile) {
  xferplan_request request = {.struct_size = 56, .bytes = 1 << 30, .direction = XFERPLAN_DIRECTION_DOWN};
  xferplan_plan plan = {.struct_size = 128};
  xferplan_planner* planner = NULL;
  char text[256] = "";
  OK(xferplan_planner_create(stored_profile, &planner));
  OK(xferplan_choose_plan(planner, &request, &plan));
  assert(plan.route == XFERPLAN_ROUTE_STAGED && plan.direction == XFERPLAN_DIRECTION_DOWN);
  assert(plan.bytes == request.bytes && plan.predicted_seconds < plan.baseline_seconds);
  OK(xferplan_describe_plan(&plan, text, sizeof text));
  assert(strlen(text) > 0);
  xferplan_planner_destroy(planner);

  OK(xferplan_planner_create(NULL, &planner));
  assert(xferplan_choose_plan(planner, NULL, &plan) == XFERPLAN_ERROR_INVALID_ARGUMENT);
  assert(strlen(xferplan_error_message()) > 0 && xferplan_error_cuda_status() == 0);
  xferplan_planner_destroy(planner);
  assert(xferplan_transfer_done(NULL) == 1);
}

static const int32_t host[16] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
static const int32_t zeros[8];

/* Checks what arrived, and clears it. */
static void check_device(int32_t* device, const int32_t* expected) {
  int32_t found[COUNT(zeros)];
  OK(xferplan_copy(found, device, sizeof found, NULL, NULL, NULL));
  assert(memcmp(found, expected, sizeof found) == 0);
  OK(xferplan_copy(device, zeros, sizeof zeros, NULL, NULL, NULL));
}

/* Calls a function and its queued form with these arguments. */
#define CHECK_COPY(expected, function, ...)                        \
  do {                                                             \
    xferplan_transfer* transfer = NULL;                            \
    OK(function(__VA_ARGS__, stream, options, ran));               \
    check_device(device, expected);                                \
    OK(function##_async(__VA_ARGS__, stream, options, &transfer)); \
    OK(xferplan_transfer_wait(transfer, ran));                     \
    assert(xferplan_transfer_done(transfer) == 1);                 \
    xferplan_transfer_destroy(transfer);                           \
    check_device(device, expected);                                \
  } while (0)

static void check_copies(int32_t* device, void* stream, const xferplan_options* options, xferplan_plan* ran) {
  const int32_t block[8] = {1, 2};
  const int32_t rectangle[8] = {1, 0, 4};
  const int32_t volume[8] = {1, 3, 5, 0, 9, 11, 13};
  const int32_t reversed[8] = {3, 0, 2, 0, 1};
  const int32_t batch[8] = {6, 7, 0, 1};
  const xferplan_dimension dimensions[] = {{3, 8, -4}};
  const xferplan_piece pieces[] = {{device, host + 5, 8}, {device + 3, host, 4}};
  OK(xferplan_copy(device, zeros, sizeof zeros, NULL, NULL, NULL));
  CHECK_COPY(block, xferplan_copy, device, host, 8);
  CHECK_COPY(rectangle, xferplan_copy_2d, device, 8, host, 12, 4, 2);
  CHECK_COPY(volume, xferplan_copy_3d, device, 4, 16, host, 8, 32, 4, 3, 2);
  CHECK_COPY(reversed, xferplan_copy_strided, device, host + 2, 4, dimensions, COUNT(dimensions));
  CHECK_COPY(batch, xferplan_copy_batch, pieces, COUNT(pieces));
}

static void check_a_given_plan(int32_t* device, void* stream) {
  xferplan_request request = {.struct_size = sizeof request};
  xferplan_plan plan = {.struct_size = sizeof plan};
  xferplan_plan ran = {.struct_size = sizeof ran};
  const xferplan_options options = {.struct_size = sizeof options, .plan = &plan, .timed = 1};
  OK(xferplan_examine(device, host, sizeof host, &request));
  assert(request.bytes == sizeof host && request.direction == XFERPLAN_DIRECTION_UP);
  OK(xferplan_choose_plan(NULL, &request, &plan));
  OK(xferplan_copy(device, host, sizeof host, stream, &options, &ran));
  assert(ran.route == plan.route && ran.examined == 1 && ran.timed == 1);
}

int main(int count, char** words) {
  const xferplan_options options = {.struct_size = 32, .allow_register = 1, .copy_engines_only = 1};
  xferplan_plan ran = {.struct_size = sizeof ran};
  void* device = NULL;
  cudaStream_t stream = NULL;
  assert(count >= 2);
  check_constants();
  check_fields();
  check_planning(words[1]);

  if (cudaMalloc(&device, sizeof host) != cudaSuccess || cudaStreamCreate(&stream) != cudaSuccess) {
    return SKIPPED;
  }
  check_copies(device, NULL, NULL, NULL);
  check_copies(device, stream, &options, &ran);
  assert(ran.bytes == 12);
  check_a_given_plan(device, stream);
  return 0;
}
