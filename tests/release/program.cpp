// Uses the whole C++ API of release 0.1. Never edit it: see README.md.
// Its arguments are format1.toml and a folder to write in.

#undef NDEBUG

#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <cstdlib>
#include <numeric>
#include <type_traits>
#include <vector>
#include <xferplan/async.hpp>
#include <xferplan/calibrate.hpp>
#include <xferplan/context.hpp>
#include <xferplan/copy.hpp>
#include <xferplan/copy_shapes.hpp>
#include <xferplan/error.hpp>
#include <xferplan/examine.hpp>
#include <xferplan/files.hpp>
#include <xferplan/limits.hpp>
#include <xferplan/pin.hpp>
#include <xferplan/pipeline.hpp>
#include <xferplan/plan.hpp>
#include <xferplan/planner.hpp>
#include <xferplan/profile.hpp>
#include <xferplan/request.hpp>
#include <xferplan/shape.hpp>
#include <xferplan/stream.hpp>
#include <xferplan/xferplan.hpp>

namespace {

using namespace xferplan;
namespace fs = std::filesystem;

constexpr std::size_t kMiB = 1 << 20;
constexpr std::size_t kGiB = 1 << 30;
constexpr int kSkipped = 77;

static_assert(kMaxDimensions >= 8 && kMaxBatchCopies >= 1 << 28);
static_assert(std::is_base_of_v<std::runtime_error, Error> && std::is_base_of_v<Error, FileError>);
static_assert(std::is_copy_assignable_v<Profile> && std::is_copy_assignable_v<Planner> &&
              std::is_copy_assignable_v<Transfer> && std::is_nothrow_move_assignable_v<Pin>);

// A built program has these sizes in it, so another size needs another SONAME.
#if SOVERSION == 0
static_assert(sizeof(Copy) == 24 && sizeof(Dimension) == 24 && sizeof(Pitches) == 16);
static_assert(sizeof(Shape) == 24 && sizeof(Request) == 56 && sizeof(Timing) == 32);
static_assert(sizeof(Plan) == 112 && sizeof(Options) == 144 && sizeof(Limits) == 40);
static_assert(sizeof(ContextOptions) == 72 && sizeof(CalibrateOptions) == 48 && sizeof(Candidate) == 144);
static_assert(sizeof(Explanation) == 168 && sizeof(KernelAccess) == 16 && sizeof(MapAdvice) == 24);
static_assert(sizeof(PipelineSettings) == 16 && sizeof(PipelineRequest) == 80 && sizeof(PipelinePlan) == 88);
static_assert(sizeof(Chunk) == 24 && sizeof(DeviceChunk) == 56 && sizeof(PipelineStages) == 96);
static_assert(sizeof(Context) == 8 && sizeof(Planner) == 16 && sizeof(Profile) == 16);
static_assert(sizeof(Transfer) == 16 && sizeof(Pin) == 8 && sizeof(Stream) == 8);
static_assert(sizeof(Error) == 24 && sizeof(FileError) == 48);
#endif

/// The enumerators count up from 0, and have these names.
template <typename Enum>
void check_enumerators(std::initializer_list<Enum> values, std::initializer_list<std::string_view> names) {
  assert(values.size() == names.size());
  for (std::size_t index = 0; index < values.size(); ++index) {
    assert(static_cast<std::size_t>(values.begin()[index]) == index);
    assert(to_string(values.begin()[index]) == names.begin()[index]);
  }
}

void check_enumerations() {
  check_enumerators({Direction::up, Direction::down, Direction::device, Direction::host},
                    {"up", "down", "device", "host"});
  check_enumerators(
      {Memory::pageable, Memory::pinned, Memory::untouched, Memory::file_mapped, Memory::managed},
      {"pageable", "pinned", "untouched", "file-mapped", "managed"});
  check_enumerators({Route::direct, Route::staged, Route::registered, Route::kernel, Route::gaps},
                    {"direct", "staged", "registered", "kernel", "gaps"});
  check_enumerators({Scatter::copy_engine, Scatter::in_place, Scatter::scratch},
                    {"copy-engine", "in-place", "scratch"});
  check_enumerators({Store::cached, Store::streaming, Store::demoting}, {"cached", "streaming", "demoting"});
  check_enumerators({Fallback::none, Fallback::disabled, Fallback::capture, Fallback::foreign_context,
                     Fallback::pinned_memory, Fallback::threads, Fallback::device_memory, Fallback::kernels,
                     Fallback::backed_off},
                    {"none", "disabled", "capture", "foreign-context", "pinned-memory", "threads",
                     "device-memory", "kernels", "backed-off"});
  int value = 0;
  for (const ErrorCode code :
       {ErrorCode::invalid_argument, ErrorCode::out_of_range, ErrorCode::no_driver, ErrorCode::no_device,
        ErrorCode::bad_profile, ErrorCode::newer_profile, ErrorCode::io, ErrorCode::cuda,
        ErrorCode::out_of_memory, ErrorCode::cancelled}) {
    ++value;
    assert(static_cast<int>(code) == value);
  }
}

/// The struct begins with these fields, in this order, and has no other between them.
template <typename Struct, typename... Fields>
void check_order(Fields Struct::*... fields) {
  static_assert(requires { Struct{std::declval<Fields>()...}; });
  const Struct object{};
  const char* next = reinterpret_cast<const char*>(&object);
  const auto check = [&](const auto& field) {
    const char* const address = reinterpret_cast<const char*>(&field);
    assert(address >= next && static_cast<std::size_t>(address - next) < alignof(decltype(field)));
    next = address + sizeof(decltype(field));
  };
  (check(object.*fields), ...);
}

void check_fields() {
  check_order(&Copy::dst, &Copy::src, &Copy::bytes);
  check_order(&Dimension::count, &Dimension::dst_stride, &Dimension::src_stride);
  check_order(&Pitches::row, &Pitches::layer);
  check_order(&Shape::piece_bytes, &Shape::dst_pitch, &Shape::src_pitch);
  check_order(&Request::bytes, &Request::direction, &Request::memory, &Request::reuse,
              &Request::allow_register, &Request::after_idle, &Request::copy_engines_only, &Request::shape);
  check_order(&Timing::waiting_seconds, &Timing::copy_seconds, &Timing::host_seconds, &Timing::link_seconds);
  check_order(&Plan::bytes, &Plan::direction, &Plan::memory, &Plan::route, &Plan::chunk_bytes, &Plan::slots,
              &Plan::streams, &Plan::threads, &Plan::store, &Plan::scatter, &Plan::predicted_seconds,
              &Plan::baseline_seconds, &Plan::pin_pays_from_copy, &Plan::pin_pays, &Plan::fallback,
              &Plan::examined, &Plan::may_block, &Plan::timing);
  check_order(&Options::context, &Options::plan, &Options::reuse, &Options::allow_register,
              &Options::copy_engines_only, &Options::timed);
  check_order(&Limits::max_threads, &Limits::max_pinned_bytes, &Limits::max_scratch_bytes);
  check_order(&ContextOptions::device, &ContextOptions::profile, &ContextOptions::limits);
  check_order(&CalibrateOptions::device, &CalibrateOptions::quick, &CalibrateOptions::progress);
  check_order(&Candidate::plan, &Candidate::reason);
  check_order(&Explanation::plan, &Explanation::bottleneck, &Explanation::losers);
  check_order(&KernelAccess::fraction, &KernelAccess::passes);
  check_order(&MapAdvice::map_seconds, &MapAdvice::copy_seconds, &MapAdvice::map);
  check_order(&PipelineSettings::chunk_bytes, &PipelineSettings::depth, &PipelineSettings::streams);
  check_order(&PipelineRequest::total_bytes, &PipelineRequest::record_bytes,
              &PipelineRequest::result_bytes_per_record, &PipelineRequest::result_bytes_per_chunk,
              &PipelineRequest::compute_bytes_per_second, &PipelineRequest::in_order,
              &PipelineRequest::settings);
  check_order(&PipelinePlan::bytes, &PipelinePlan::settings, &PipelinePlan::compute_bytes_per_second,
              &PipelinePlan::upload_seconds, &PipelinePlan::compute_seconds, &PipelinePlan::download_seconds,
              &PipelinePlan::period_seconds, &PipelinePlan::predicted_seconds, &PipelinePlan::serial_seconds,
              &PipelinePlan::fallback);
  check_order(&Chunk::index, &Chunk::offset, &Chunk::bytes);
  check_order(&PipelineStages::produce, &PipelineStages::launch, &PipelineStages::consume);

  std::array<char, 2> memory{};
  const DeviceChunk chunk{{1, 2, 3}, memory.data(), &memory[1], 4, cudaStreamPerThread};
  assert(chunk.bytes == 3 && chunk.input == memory.data() && chunk.results == &memory[1]);
  assert(chunk.result_room == 4 && chunk.stream == cudaStreamPerThread);
}

void check_defaults() {
  const Request request;
  assert(request.direction == Direction::up && request.memory == Memory::pageable && request.reuse == 1);
  assert(!request.allow_register && !request.after_idle && !request.copy_engines_only);
  assert(request.shape.piece_bytes == 0);
  const Options options;
  assert(options.context == nullptr && !options.plan && options.reuse == 1);
  assert(!options.allow_register && !options.copy_engines_only && !options.timed);
  const PipelineRequest pipeline;
  assert(pipeline.record_bytes == 1 && !pipeline.in_order && pipeline.settings.depth == 0);
  assert(pipeline.result_bytes_per_record == 0 && pipeline.result_bytes_per_chunk == 0);
  static_assert(Dimension().count == 1 && KernelAccess().fraction == 1 && KernelAccess().passes == 1);
  assert(Plan().route == Route::direct && !CalibrateOptions().quick && Transfer().done());
  assert(Stream().handle() == cudaStreamLegacy && Stream(nullptr).handle() == cudaStreamLegacy);
  assert(Stream(cudaStreamPerThread).handle() == cudaStreamPerThread);
}

template <typename Thrown = Error>
Thrown thrown_by(const std::function<void()>& action) {
  try {
    action();
  } catch (const Thrown& error) {
    return error;
  }
  std::abort();
}

void check_errors(const fs::path& folder) {
  assert(Error(ErrorCode::cuda, "why", 700).cuda_status() == 700);
  assert(Error(ErrorCode::cuda, "why").what() == std::string("why"));
  const FileError error("why", 5, std::make_error_code(std::errc::io_error));
  assert(error.code() == ErrorCode::io && error.bytes_moved() == 5 && error.cause() == std::errc::io_error);
  assert(thrown_by([&] { (void)Profile::load(folder / "absent.toml"); }).code() == ErrorCode::io);
}

void check_profiles(const Profile& stored, const fs::path& folder) {
  assert(stored.gpu_model() == "NVIDIA H200" && stored.cpu_model().starts_with("Intel"));
  stored.save(folder / "saved.toml");
  assert(Profile::load(stored.install()).gpu_model() == stored.gpu_model());
  assert(Planner(Profile::embedded()).plan({.bytes = kGiB}).bytes == kGiB);
}

void check_planning(const Profile& stored) {
  const Planner planner(stored);
  assert(planner.profile().gpu_model() == stored.gpu_model());
  for (const Direction direction : {Direction::up, Direction::down}) {
    for (const Shape shape : {Shape{}, Shape{16, 32, 32}, Shape{4096}}) {
      const Plan plan = planner.plan({.bytes = 256 * kMiB, .direction = direction, .shape = shape});
      assert(plan.route != Route::direct && plan.predicted_seconds < plan.baseline_seconds);
      assert(plan.predicted_seconds > 0 && !to_string(plan).empty());
    }
  }
  assert(planner.plan({.bytes = kGiB, .reuse = 1'000'000}).pin_pays);
  assert(Planner(stored, {.max_threads = 2}).plan({.bytes = kGiB}).threads <= 2);
  assert(thrown_by([&] { (void)planner.plan({.bytes = SIZE_MAX}); }).code() == ErrorCode::out_of_range);

  const Explanation explanation = planner.explain({.bytes = kGiB});
  assert(!explanation.bottleneck.empty() && !explanation.losers.at(0).reason.empty());
  assert(planner.map_or_copy({.bytes = kGiB, .memory = Memory::pinned}, {.fraction = 0.01}).map);
  const PipelinePlan pipeline =
      plan_pipeline(planner, {.total_bytes = kGiB, .compute_bytes_per_second = 50e9});
  assert(pipeline.predicted_seconds < pipeline.serial_seconds && !to_string(pipeline).empty());
}

using Words = std::vector<int>;

/// The copy must turn a device buffer of zeros into `expected`, from a source that counts up from 1.
template <typename Copier>
void check_upload(void* device, const Words& expected, Copier copier) {
  Words source(16);
  Words found(expected.size());
  std::iota(source.begin(), source.end(), 1);
  plan_and_copy(device, found.data(), found.size() * sizeof(int));
  const Plan plan = copier(source.data());
  plan_and_copy(found.data(), device, found.size() * sizeof(int));
  assert(plan.bytes > 0 && found == expected);
}

/// Makes every form of copy. `rest` is the optional arguments.
template <typename... Rest>
void check_copies(int* device, const Rest&... rest) {
  const auto check = [&](const Words& expected, auto blocking, auto queued) {
    check_upload(device, expected, blocking);
    check_upload(device, expected, [&](const int* host) {
      const Transfer transfer = queued(host);
      const Plan plan = transfer.wait();
      assert(transfer.done() && transfer.plan().bytes == plan.bytes);
      return plan;
    });
  };
  check(
      {1, 2, 0}, [&](const int* host) { return plan_and_copy(device, host, 8, rest...); },
      [&](const int* host) { return plan_and_copy_async(device, host, 8, rest...); });
  check(
      {1, 0, 4, 0, 0}, [&](const int* host) { return plan_and_copy_2d(device, 8, host, 12, 4, 2, rest...); },
      [&](const int* host) { return plan_and_copy_2d_async(device, 8, host, 12, 4, 2, rest...); });
  check(
      {1, 3, 5, 0, 9, 11, 13, 0},
      [&](const int* host) { return plan_and_copy_3d(device, {4, 16}, host, {8, 32}, 4, 3, 2, rest...); },
      [&](const int* host) {
        return plan_and_copy_3d_async(device, {4, 16}, host, {8, 32}, 4, 3, 2, rest...);
      });
  const std::array reversed{Dimension{3, 8, -4}};
  check(
      {3, 0, 2, 0, 1},
      [&](const int* host) { return plan_and_copy_strided(device, host + 2, 4, reversed, rest...); },
      [&](const int* host) { return plan_and_copy_strided_async(device, host + 2, 4, reversed, rest...); });
  const auto batch = [&](const int* host) {
    return std::vector<Copy>{{device, host + 5, 8}, {device + 3, host, 4}};
  };
  check(
      {6, 7, 0, 1}, [&](const int* host) { return plan_and_copy_batch(batch(host), rest...); },
      [&](const int* host) { return plan_and_copy_batch_async(batch(host), rest...); });
}

template <typename... Rest>
void check_files(int* device, const fs::path& file, const Rest&... rest) {
  fs::remove(file);
  const int descriptor = ::open(file.c_str(), O_RDWR | O_CREAT, 0600);
  check_upload(device, {1, 2, 2, 1}, [&](const int* host) {
    plan_and_copy(device, host, 8);
    copy_to_file(file, 8, device, 4, rest...);
    copy_to_file(descriptor, 4, device + 1, 4, rest...);
    copy_from_file(device + 2, file, 4, 4, rest...);
    return copy_from_file(device + 3, descriptor, 8, 4, rest...);
  });
  assert(!thrown_by<FileError>([&] { copy_from_file(device, file, 0, 100, rest...); }).cause());
  ::close(descriptor);
}

template <typename... Rest>
void check_pipeline(const Rest&... rest) {
  std::size_t to_produce = 100;
  std::size_t launched = 0;
  std::size_t consumed = 0;
  const PipelineStages stages{
      .produce =
          [&](std::span<std::byte> room) {
            const std::size_t bytes = std::min(room.size(), to_produce);
            to_produce -= bytes;
            return bytes;
          },
      .launch =
          [&](const DeviceChunk& chunk) {
            launched += chunk.bytes;
            return chunk.result_room;
          },
      .consume = [&](const Chunk& chunk, std::span<const std::byte>) { consumed += chunk.bytes; }};
  const PipelinePlan plan = run_pipeline(stages, rest...);
  assert(plan.bytes == 100 && launched == 100 && consumed == 100);
}

void check_contexts(int* device, cudaStream_t stream, const Profile& stored, const fs::path& folder) {
  assert(&Context::shared() == &Context::shared(0) && Context().device() == 0);
  Context context({.device = 0, .profile = stored, .limits = {2, 8 * kMiB, kMiB}});
  assert(context.pinned_bytes() == 0 && context.planner().profile().gpu_model() == stored.gpu_model());
  context.prepare();
  assert(context.pinned_bytes() > 0 && context.pinned_bytes() <= 8 * kMiB);

  const Options options{.context = &context, .reuse = 2, .copy_engines_only = true, .timed = true};
  check_copies(device, stream, options);
  check_files(device, folder / "file", stream, options);
  check_pipeline(PipelineRequest{.record_bytes = 4, .result_bytes_per_chunk = 8}, stream, &context);

  const std::vector<char> host(kMiB);
  const Plan wanted{.route = Route::staged, .chunk_bytes = kMiB / 4, .slots = 2};
  const Plan ran =
      plan_and_copy(device, host.data(), kMiB, stream, {.context = &context, .plan = wanted, .timed = true});
  assert(ran.route == Route::staged && ran.examined && ran.timing.value().copy_seconds > 0);
}

void check_pinning(void* device) {
  std::vector<char> host(kMiB);
  Pin pinned;
  pinned = pin(host.data(), kMiB);
  const Request request = examine(host.data(), device, kMiB);
  assert(request.direction == Direction::down && request.memory == Memory::pinned);
  pinned = Pin();
  assert(examine(device, host.data(), kMiB).memory == Memory::pageable);
}

void check_calibration() {
  static_assert(std::is_same_v<decltype(calibrate()), Profile>);
  const auto cancel = [](double /*fraction*/, std::string_view /*step*/) { return false; };
  const Error error = thrown_by([&] { (void)calibrate({.device = 0, .quick = true, .progress = cancel}); });
  assert(error.code() == ErrorCode::cancelled);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an exception is to fail the test, with its message.
int main(int count, char** words) {
  assert(count == 3);
  const fs::path folder = fs::absolute(words[2]);
  fs::create_directories(folder);
  ::setenv("XDG_CONFIG_HOME", folder.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): no thread reads it yet.
  const Profile stored = Profile::load(words[1]);
  check_enumerations();
  check_fields();
  check_defaults();
  check_errors(folder);
  check_profiles(stored, folder);
  check_planning(stored);

  void* memory = nullptr;
  cudaStream_t stream = nullptr;
  if (cudaMalloc(&memory, kMiB) != cudaSuccess || cudaStreamCreate(&stream) != cudaSuccess) return kSkipped;
  auto* const device = static_cast<int*>(memory);
  check_copies(device);
  check_files(device, folder / "file");
  check_pipeline();
  check_contexts(device, stream, stored, folder);
  check_pinning(device);
  check_calibration();
}
