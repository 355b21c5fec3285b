// What a process may do around its copies: fork, exit, take signals, lack a home.

#include <pthread.h>

#include <csignal>
#include <thread>

#include "tests/contract/contract.hpp"
#include "tests/contract/own_process.hpp"
#include "tests/contract/relay.hpp"
#include "tests/contract/use_cases.hpp"
#include "tests/planner/scratch.hpp"

namespace xferplan::test {
namespace {

/// The fake's first backend has no thread, and so can be forked. Its last runs work that nobody waits for.
std::unique_ptr<Backend> forkable_backend() { return open_backend(backend_names().front()); }
std::unique_ptr<Backend> running_backend() { return open_backend(backend_names().back()); }

void use_everything() {
  const auto backend = forkable_backend();
  expect_every_use_case_done(*backend, Context::shared());
}

TEST(Lifecycle, AForkBeforeTheFirstCopyLeavesBothProcessesTheGpu) {
  in_own_process([] {
    EXPECT_GT(Planner(Profile::embedded()).plan({.bytes = kMiB}).predicted_seconds, 0);
    plan_and_copy(nullptr, nullptr, 0);
    const Forked child(use_everything);
    use_everything();
  });
}

TEST(Lifecycle, AChildForkedLaterGetsErrorsAndTheParentGoesOn) {
  in_own_process([] {
    const auto backend = forkable_backend();
    const auto stream = backend->create_stream(false);
    std::optional<Context> context(std::in_place);
    const Options options{.context = &*context, .plan = staged()};
    const Trial trial(*backend, Direction::down);
    trial.run(options);
    const Relay relay(*backend);
    const auto release = backend->hold(stream.get());
    const Transfer transfer = relay.queue(options, stream.get());
    {
      const Forked child([&] {
        EXPECT_TRUE(transfer.done());
        EXPECT_TRUE(is_refused(ErrorCode::cuda, "forked", [&] { transfer.wait(); }));
        EXPECT_TRUE(is_refused(ErrorCode::cuda, "forked", [&] { trial.copy(options); }));
        EXPECT_TRUE(is_refused(ErrorCode::cuda, "forked", [&] { queue(trial, options); }));
        EXPECT_TRUE(is_refused(ErrorCode::cuda, "forked", [&] { context->prepare(); }));
        EXPECT_EQ(context->pinned_bytes(), 0U);
        context.reset();
      });
      release();
    }
    transfer.wait();
    EXPECT_TRUE(relay.has_arrived());
    expect_every_use_case_done(*backend, *context);
  });
}

TEST(Lifecycle, AProcessExitsWithCopiesInFlight) {
  in_own_process([] {
    static std::optional<Context> outlives_cuda;
    const auto backend = running_backend();
    static Context ends_before_cuda;
    const Relay relay(*backend, 8 * kMiB);
    const auto stream = backend->create_stream(false);
    for (Context* context : {&Context::shared(), &outlives_cuda.emplace(), &ends_before_cuda}) {
      context->prepare();
    }
    backend->queue_slow_fill(relay.first().data(), std::byte{1}, 1, stream.get());
    for (Context* context : {&ends_before_cuda, &*outlives_cuda, &Context::shared()}) {
      relay.queue({.context = context, .plan = staged(kMiB)}, stream.get());
    }
    std::exit(testing::Test::HasFailure() ? EXIT_FAILURE : EXIT_SUCCESS);  // NOLINT(concurrency-mt-unsafe)
  });
}

/// Copies up and down when it is destroyed, and aborts on a wrong byte or on any exception but Error.
struct CopiesWhenDestroyed : detail::Immovable {
  ~CopiesWhenDestroyed() {
    for (const std::size_t bytes : {std::size_t{100}, kSomeBytes}) {
      const Options options = bytes == kSomeBytes ? Options{.plan = staged()} : Options{};
      const Bytes sent = fresh_bytes(bytes);
      Bytes back(bytes);
      try {
        plan_and_copy(device, sent.data(), bytes, {}, options);
        plan_and_copy_async(back.data(), device, bytes, {}, options).wait();
      } catch (const Error&) {
        if (may_fail) continue;
      }
      if (back != sent) std::abort();
    }
  }

  bool may_fail = false;
  std::byte* device = nullptr;
};

TEST(Lifecycle, AStaticDestructorGetsTheRightBytesOrAnError) {
  in_own_process([] {
    static CopiesWhenDestroyed after_cuda;
    after_cuda.may_fail = true;
    // Both are kept, so that they outlive every destructor.
    static Backend* const backend = running_backend().release();
    static const auto* const device = new std::shared_ptr(backend->allocate(Kind::device, kSomeBytes));
    Trial(*backend, Direction::up).run({.plan = staged()});
    static CopiesWhenDestroyed before_cuda;
    before_cuda.device = after_cuda.device = device->get();
  });
}

TEST(Lifecycle, CopiesNeedNoHomeFolderAndInstallingNamesIt) {
  in_own_process([] {
    namespace fs = std::filesystem;
    const auto backend = forkable_backend();
    const ScratchFolder read_only;
    fs::permissions(read_only.path(), static_cast<fs::perms>(0555));
    const ScopedVariable config("XDG_CONFIG_HOME", nullptr);
    for (const fs::path& home : {read_only.path(), read_only.path() / "missing"}) {
      const ScopedVariable variable("HOME", home.c_str());
      Context context;
      Trial(*backend, Direction::up).run({.context = &context, .plan = staged()});
      const Forked unprivileged([&] {
        // Permissions do not bind root.
        constexpr uid_t kNobody = 65534;
        if (geteuid() != 0 || seteuid(kNobody) == 0) {
          EXPECT_TRUE(is_refused(ErrorCode::io, home.native(), [] { Profile::embedded().install(); }));
        }
      });
    }
    EXPECT_TRUE(fs::is_empty(read_only.path()));
  });
}

TEST_P(Contract, SignalsInterruptNoCopy) {
  struct sigaction interrupting{};
  struct sigaction usual{};
  interrupting.sa_handler = [](int) {};
  sigaction(SIGUSR1, &interrupting, &usual);
  const auto stream = backend().create_stream(false);
  Context fresh(limited_to({.max_pinned_bytes = kMiB}));
  const AllUseCases use_cases(backend(), fresh, stream.get());
  {
    const std::jthread storm([caller = pthread_self()](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        pthread_kill(caller, SIGUSR1);
        std::this_thread::sleep_for(std::chrono::microseconds(20));
      }
    });
    use_cases.run();
  }
  // Ignoring it drops one that is still pending.
  static_cast<void>(std::signal(SIGUSR1, SIG_IGN));
  sigaction(SIGUSR1, &usual, nullptr);
  use_cases.expect_done();
}

TEST_P(Contract, CopiesAndSetUpLeaveAnotherThreadsCaptureWhole) {
  const auto captured = backend().create_stream(false);
  const auto stream = backend().create_stream(false);
  const Trial replayed(backend(), Direction::up, kSomeBytes, {Kind::pinned});
  std::optional<Context> fresh(std::in_place, limited_to({.max_pinned_bytes = kMiB}));
  const AllUseCases use_cases(backend(), *fresh, stream.get());
  const auto replay = backend().capture(captured.get(), [&] {
    queue(replayed, {.context = &*fresh}, captured.get());
    on_threads(1, [&](unsigned) {
      use_cases.run();
      fresh.reset();
    });
  });
  replay();
  use_cases.expect_done();
  EXPECT_TRUE(has_arrived(replayed));
}

}  // namespace
}  // namespace xferplan::test
