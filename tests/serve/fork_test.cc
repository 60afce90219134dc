// What a server that forks its workers relies on.
#include <climits>
#include <csignal>
#include <latch>
#include <thread>

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "reel/tests/serve/models.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

// The text that `work` returns in a forked child, or the message of what it throws. It must be
// short. A child that hangs is killed.
std::string InChild(const std::function<std::string()>& work) {
  constexpr int kPatienceMs = 30'000;
  std::array<int, 2> ends = {};
  Require(pipe(ends.data()) == 0, "InChild", "cannot make a pipe");
  const pid_t child = fork();
  Require(child >= 0, "InChild", "cannot fork");
  if (child == 0) {
    alarm(2 * kPatienceMs / 1000);  // in case its parent has been killed
    std::string text;
    try {
      text = work();
    } catch (const std::exception& error) {
      text = error.what();
    }
    _exit(write(ends[1], text.data(), text.size()) < 0 ? 1 : 0);
  }
  close(ends[1]);
  pollfd answer = {.fd = ends[0], .events = POLLIN};
  std::string text = "the child hangs";
  if (poll(&answer, 1, kPatienceMs) > 0) {
    text.resize(PIPE_BUF);
    text.resize(std::max<ssize_t>(read(ends[0], text.data(), text.size()), 0));
  }
  close(ends[0]);
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  return text;
}

std::string TextOf(const Recommendation& recommendation) {
  return ::testing::PrintToString(recommendation.Ids());
}

StoredModel WideModel() { return RandomModel({.dim = 64, .blocks = 1, .max_len = 16}); }

// Large enough to be shared among threads.
std::string AnswerABatch(const Model& model) {
  const std::vector<int32_t> items = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9};
  return TextOf(model.RecommendEach(std::vector<History>(100, {items}), 5).back());
}

TEST(ForkTest, ChildrenAndTheirsAnswerOnAnyNumberOfThreads) {
  const StoredModel stored = WideModel();
  for (const int threads : {1, 2, 0}) {
    const Model model = Must(Model::From(stored, {.threads = threads}));
    const auto answer = [&] { return AnswerABatch(model); };
    const std::string when_only_loaded = InChild(answer);
    const std::string expected = answer();
    EXPECT_EQ(when_only_loaded, expected);
    EXPECT_EQ(InChild([&] { return answer() + InChild(answer); }), expected + expected);
    EXPECT_EQ(answer(), expected);
  }
}

TEST(ForkTest, AChildLoadsAModelWithThreadsAfterItsParentRanOps) {
  const StoredModel stored = WideModel();
  const auto load_and_answer = [&] {
    return AnswerABatch(Must(Model::From(stored, {.threads = 2})));
  };
  const std::string expected = AnswerABatch(Must(Model::From(stored)));
  EXPECT_EQ(InChild(load_and_answer), expected);
}

TEST(ForkTest, AChildGoesOnWithItsOwnCopyOfTheStreams) {
  const Model model = Must(Model::From(WideModel()));
  std::optional<StreamPool> pool(std::in_place, model, StreamOptions{.slots = 2});
  StreamPool& streams = *pool;
  const Stream stream = Must(streams.Open());
  streams.Append(stream, "1");
  EXPECT_EQ(InChild([&] {
              std::jthread([&] { streams.Append(stream, "2"); }).join();
              const Recommendation answer = streams.Recommend(stream, 5);
              pool.reset();
              return TextOf(answer);
            }),
            TextOf(model.Recommend({"1", "2"}, 5)));
  EXPECT_EQ(streams.WindowOf(stream), 1);
}

struct Gate {
  std::latch reached{1};
  std::latch opened{1};
};

// Holds a call inside the model.
class GateBranch final : public RowwiseBranch {
 public:
  explicit GateBranch(Gate& gate) : gate_(gate) {}

  Jagged Forward(const Jagged& x) const override {
    if (!gate_.reached.try_wait()) gate_.reached.count_down();
    gate_.opened.wait();
    return x;
  }

 private:
  void Declare(Members& /*members*/) override {}

  Gate& gate_;
};

TEST(ForkTest, AChildForkedDuringACallIsRefusedAndCanLoadAgain) {
  Gate gate;
  const BranchFactories branches = {
      {"gate", [&](const ModelConfig&) { return std::make_unique<GateBranch>(gate); }}};
  const StoredModel plain = WideModel();
  Model model =
      Must(Model::From(RandomModel({.dim = 8, .blocks = 1, .branches = {"gate"}}, 30, branches),
                       {.concurrency = 1, .branches = branches}));
  StreamPool pool(model, {.slots = 2});
  const Stream stream = Must(pool.Open());
  const std::vector<std::function<void()>> calls = {
      [&] { model.Recommend({"1"}, 1); }, [&] { pool.Append(stream, "1"); },
      [&] { pool.Save(stream); },         [&] { model.ReleaseCachedMemory(); },
      [&] { Must(pool.Open()); },         [&] { StreamPool(model, {.slots = 1}); },
      [&] { pool.Close(stream); }};
  const auto in_child = [](const std::function<void()>& call) {
    return InChild([&] {
      call();
      return "OK";
    });
  };
  {
    const std::jthread inside([&] { pool.Append(stream, "2"); });
    gate.reached.wait();
    const std::jthread waiting_for_a_context(calls[0]);
    const std::jthread waiting_for_the_stream(calls[1]);
    for (const auto& call : calls)
      EXPECT_THAT(in_child(call), HasSubstr("forked while another thread was using the model"));
    EXPECT_EQ(InChild([&] {
                model = Must(Model::From(plain));
                pool = StreamPool(model, {.slots = 1});
                return AnswerABatch(model);
              }),
              AnswerABatch(Must(Model::From(plain))));
    gate.opened.count_down();
  }
  for (const auto& call : calls) EXPECT_EQ(in_child(call), "OK");
}

TEST(ForkTest, AChildOfABusyServerAnswersOrIsRefused) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "a child may inherit the sanitizer's allocator while it is locked";
#endif
  const Model model = Must(Model::From(WideModel(), {.concurrency = 1}));
  const auto answer = [&] { return TextOf(model.Recommend({"1", "2"}, 5)); };
  const std::string expected = answer();
  const auto serve = [&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::microseconds(200)))
      answer();
  };
  const std::jthread one(serve);
  const std::jthread another(serve);
  for (int child = 0; child < 30; ++child)
    ASSERT_THAT(InChild(answer), ::testing::AnyOf(expected, HasSubstr("was forked while")));
}

REEL_TEST_ON_EACH_DEVICE(ForkOnDeviceTest);

TEST_P(ForkOnDeviceTest, AChildIsRefusedAGpuAndCanDropTheModel) {
  Model model = Must(Model::From(WideModel(), {.device = GetParam()}));
  StreamPool pool(model, {.slots = 1});
  const std::string expected = AnswerABatch(model);
  EXPECT_THAT(InChild([&] { return AnswerABatch(model); }),
              HasSubstr(GetParam().is_cuda() ? "does not work in a forked process" : expected));
  EXPECT_EQ(InChild([&] {
              const std::pair dropped(std::move(model), std::move(pool));
              return "dropped";
            }),
            "dropped");
}

}  // namespace
}  // namespace reel
