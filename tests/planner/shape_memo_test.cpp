// A remembered plan is the one that a new planner would choose.

#include <functional>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

#include "planner/select/model.hpp"
#include "planner/select/shape_memo.hpp"

namespace xferplan::detail {
namespace {

Task rectangle(std::size_t width, Direction direction, std::size_t rows = 1000) {
  return Request{.bytes = rows * width, .direction = direction, .shape = {width, width + 64, 3 * width}};
}

Task batch(std::size_t width, Direction direction) {
  return Request{.bytes = 1000 * width, .direction = direction, .shape = {width}};
}

using Change = std::function<void(Task&)>;

/// The task, and one for each of its facts with that fact changed.
std::vector<Task> with_variations(const Task& task) {
  std::vector<Change> changes{[](Task& /*t*/) {},
                              [](Task& t) { t.memory = Memory::pinned; },
                              [](Task& t) { t.memory = Memory::untouched; },
                              [](Task& t) { t.reuse = 1'000'000; },
                              [](Task& t) { t.allow_register = true; },
                              [](Task& t) { t.after_idle = true; },
                              [](Task& t) { t.copy_engines_only = true; },
                              [](Task& t) { t.asynchronous = true; },
                              [](Task& t) { t.may_use_ring = false; },
                              [](Task& t) { t.may_use_scratch = false; }};
  if (task.form == Form::batch) {
    changes.insert(changes.end(), {[](Task& t) { t.batch.alignment /= 2; },
                                   [](Task& t) { t.batch.padding_bytes = 64 * kKiB; },
                                   [](Task& t) {
                                     t.batch = {.alignment = t.batch.alignment};
                                     t.batch.add(t.bytes / 2000, 1000);
                                     t.batch.add(t.bytes / 2);
                                   }});
  } else {
    changes.insert(changes.end(), {[](Task& t) { t.strided.dst += 1; }, [](Task& t) { t.strided.dst += 32; },
                                   [](Task& t) { t.strided.src += 4; },
                                   [](Task& t) { t.strided.axes[0].dst_stride += 4096; },
                                   [](Task& t) { t.strided.axes[0].src_stride *= -1; },
                                   [](Task& t) {
                                     t.strided.axes[0].count /= 2;
                                     t.strided.axes[t.strided.rank++] = {2, 1 << 28, 1 << 28};
                                   }});
  }
  std::vector<Task> tasks(changes.size(), task);
  for (std::size_t index = 0; index < tasks.size(); ++index) {
    changes[index](tasks[index]);
  }
  return tasks;
}

std::vector<Task> many_tasks() {
  std::vector<Task> tasks;
  for (const std::size_t width : {8UL, 100UL, 2 * kKiB}) {
    for (const Direction direction : {Direction::up, Direction::down}) {
      for (const Task& task : {rectangle(width, direction), batch(width, direction)}) {
        std::ranges::copy(with_variations(task), std::back_inserter(tasks));
      }
    }
  }
  return tasks;
}

auto facts_of(const Plan& plan) {
  return std::tuple(to_string(plan), plan.chunk_bytes, plan.predicted_seconds, plan.baseline_seconds,
                    plan.pin_pays);
}

class Remembering : public testing::Test {
 protected:
  [[nodiscard]] Plan planned_anew(const Task& task) const { return Model(profile_, budget_).plan(task); }
  [[nodiscard]] const Model& model() const { return model_; }

 private:
  Profile profile_ = Profile::load(XFERPLAN_SOURCE_DIR "/profiles/h200.toml");
  Budget budget_ = Budget::from({.max_threads = 16});
  Model model_{profile_, budget_};
};

TEST(ShapeKey, DiffersWithEveryFactOfATask) {
  const std::vector<Task> tasks = many_tasks();
  for (std::size_t first = 0; first < tasks.size(); ++first) {
    for (std::size_t second = 0; second < tasks.size(); ++second) {
      ASSERT_EQ(ShapeKey(tasks[first]) == ShapeKey(tasks[second]), first == second)
          << first << ", " << second;
    }
  }
}

TEST(ShapeKey, HoldsTheLargestShapes) {
  Task deepest = rectangle(8, Direction::up);
  deepest.strided.rank = kMaxDimensions;
  Task other = deepest;
  other.strided.axes.back().src_stride = 1;
  EXPECT_NE(ShapeKey(deepest), ShapeKey(other));

  Task mixed = batch(8, Direction::up);
  for (std::size_t bytes = 1; bytes <= kGiB; bytes *= 2) {
    mixed.batch.add(bytes);
  }
  other = mixed;
  ++other.batch.classes.back().bytes;
  EXPECT_NE(ShapeKey(mixed), ShapeKey(other));
}

TEST(ShapeMemo, GivesBackWhatItKeptForThatKeyAlone) {
  const ShapeMemo memo;
  const ShapeKey key(rectangle(8, Direction::up));
  EXPECT_FALSE(memo.find(key));
  memo.keep(key, {.bytes = 8000});
  EXPECT_EQ(memo.find(key).value_or(Plan{}).bytes, 8000U);
  // Enough that some share its entry.
  for (std::size_t rows = 1001; rows < 2000; ++rows) {
    ASSERT_FALSE(memo.find(ShapeKey(rectangle(8, Direction::up, rows))));
  }
}

TEST_F(Remembering, APlanDependsOnAddressesOnlyWithinALine) {
  for (Task task : many_tasks()) {
    const ShapeKey key(task);
    const Plan plan = planned_anew(task);
    task.strided.dst += 77 * kHostLineBytes;
    task.strided.src += 12'346 * kHostLineBytes;
    EXPECT_EQ(ShapeKey(task), key);
    EXPECT_EQ(facts_of(planned_anew(task)), facts_of(plan));
  }
}

TEST_F(Remembering, ThreadsThatShareAPlannerGetThePlansOfANewOne) {
  const std::vector<Task> tasks = many_tasks();
  std::vector<Plan> expected(tasks.size());
  std::ranges::transform(tasks, expected.begin(), [&](const Task& task) { return planned_anew(task); });
  const auto plan_each_thrice = [&] {
    for (std::size_t step = 0; step < 3 * tasks.size(); ++step) {
      ASSERT_EQ(facts_of(model().plan(tasks[step / 3])), facts_of(expected[step / 3])) << step / 3;
    }
  };
  const std::array threads{std::jthread(plan_each_thrice), std::jthread(plan_each_thrice),
                           std::jthread(plan_each_thrice)};
}

}  // namespace
}  // namespace xferplan::detail
