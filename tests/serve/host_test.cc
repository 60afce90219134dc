// What a long-lived host relies on. scripts/check-threads runs these under ThreadSanitizer.
#include <atomic>
#include <csignal>
#include <latch>
#include <thread>

#include <malloc.h>

#include "reel/tests/serve/models.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

StoredModel Stored() { return RandomModel({.dim = 32, .blocks = 1, .max_len = 16}); }

void OnThreads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads(count);
  for (int i = 0; i < count; ++i) threads[i] = std::jthread(work, i);
}

REEL_TEST_ON_EACH_DEVICE(HostTest);

TEST_P(HostTest, ThreadsShareAModelAndAPool) {
  const Model model = Must(Model::From(Stored(), {.device = GetParam(), .concurrency = 3}));
  StreamPool pool(model, {.slots = 7, .slide = 1});
  const Stream common = Must(pool.Open());
  OnThreads(6, [&](int thread) {
    const Stream own = Must(pool.Open());
    std::vector<std::string> history;
    for (int event = 0; event < 20; ++event) {
      history.push_back(std::to_string((thread + 7 * event) % 30));
      pool.AppendEach({{{common, "unheard of"}, {own, history.back()}, {common, "5"}}});
      ExpectAlike(pool.RecommendEach({{{own}, {common}}}, kAll)[0], model.Recommend(history, kAll));
      EXPECT_THAT(pool.Save(common), Not(IsEmpty()));
      if (event % 5 == thread) model.ReleaseCachedMemory();
    }
    pool.Close(own);
  });
  EXPECT_EQ(pool.Recommend(common, 1).unknown_events, 6 * 20);
  ExpectAlike(pool.Recommend(common, kAll),
              model.Recommend(std::vector<std::string>(16, "5"), kAll));
}

TEST_P(HostTest, ThreadsScoreCandidatesAtOnce) {
  const StoredModel stored = RandomModel(
      {.dim = 16, .blocks = 1, .max_len = 16, .rank = {.labels = {{"liked", "stars > 3"}}}});
  const Model model =
      Must(Model::From(stored, {.device = GetParam(), .concurrency = 3, .precision = DType::kF32}));
  StreamPool pool(model, {.slots = 4});
  OnThreads(4, [&](int thread) {
    const Stream own = Must(pool.Open());
    Request request;
    for (int event = 0; event < 6; ++event) {
      pool.Append(own, request.history.emplace_back(std::to_string(thread + event)));
      EXPECT_THAT(pool.Score({own}, {"3", "9"}).values,
                  ::testing::Pointwise(::testing::FloatNear(1e-4F),
                                       model.Score(request, {"3", "9"}).values));
    }
  });
}

TEST(HostOnCpuTest, CallsWithTeamsOfTheirOwnAgreeWithOneThread) {
  const StoredModel stored = RandomModel({.dim = 64, .blocks = 1, .max_len = 16});
  const std::vector<int32_t> items = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9};
  const std::vector<History> histories(100, {items});
  const Recommendation expected = Must(Model::From(stored)).RecommendEach(histories, kAll).back();
  const Model model = Must(Model::From(stored, {.threads = 2, .concurrency = 2}));
  OnThreads(3, [&](int) { ExpectAlike(model.RecommendEach(histories, kAll).back(), expected); });
}

// Waits for another call to be inside the model too.
class MeetingBranch final : public RowwiseBranch {
 public:
  explicit MeetingBranch(std::latch& both) : both_(both) {}

  Jagged Forward(const Jagged& x) const override {
    both_.arrive_and_wait();
    return x;
  }

 private:
  void Declare(Members& /*members*/) override {}

  std::latch& both_;
};

TEST(HostOnCpuTest, CallsRunAtOnce) {
  std::latch both(2);
  const BranchFactories branches = {
      {"meet", [&](const ModelConfig&) { return std::make_unique<MeetingBranch>(both); }}};
  const Model model =
      Must(Model::From(RandomModel({.dim = 8, .blocks = 1, .branches = {"meet"}}, 30, branches),
                       {.concurrency = 2, .branches = branches}));
  OnThreads(2, [&](int) { EXPECT_EQ(model.Recommend({"1"}, 3).items.size(), 3); });
}

TEST_P(HostTest, MemoryIsFlatOverTenThousandThreads) {
  const Model model = Must(Model::From(Stored(), {.device = GetParam(), .concurrency = 1}));
  StreamPool pool(model, {.slots = 4});
  const auto serve = [&](int threads) {
    for (int started = 0; started < threads; started += 4) {
      OnThreads(4, [&](int) {
        const Stream stream = Must(pool.Open());
        pool.Append(stream, "1");
        pool.Append(stream, "2");
        pool.Recommend(stream, 3);
        pool.Close(stream);
        model.Recommend({"1", "2", "3", "4", "5", "6"}, 3);
      });
    }
    const struct mallinfo2 heap = mallinfo2();
    return std::pair(heap.uordblks + heap.hblkhd, model.memory());
  };
  const auto [heap_before, before] = serve(400);
  const auto [heap_after, after] = serve(10'000);
  EXPECT_EQ(after.bytes_in_use, before.bytes_in_use);
  EXPECT_EQ(after.bytes_cached, before.bytes_cached);
  // The smallest block that a thread could leak is 32 bytes.
  EXPECT_LT(heap_after, heap_before + 16 * 10'000);
}

TEST_P(HostTest, TheCacheIsCappedAndReleased) {
  constexpr int64_t kCap = 20'000;
  const std::vector<int32_t> items(16, 3);
  const std::vector<History> histories(20, {items});
  const Model free = Must(Model::From(Stored(), {.device = GetParam()}));
  const Model capped = Must(
      Model::From(Stored(), {.device = GetParam(), .concurrency = 1, .max_cached_bytes = kCap}));
  const int64_t in_use = free.memory().bytes_in_use;
  ExpectAlike(capped.RecommendEach(histories, kAll)[0], free.RecommendEach(histories, kAll)[0], 0);
  EXPECT_THAT(capped.memory().bytes_cached, AllOf(::testing::Gt(0), ::testing::Le(kCap)));
  EXPECT_GT(free.memory().bytes_cached, kCap);
  free.ReleaseCachedMemory();
  EXPECT_EQ(free.memory().bytes_cached, 0);
  EXPECT_EQ(free.memory().bytes_in_use, in_use);
}

TEST_P(HostTest, LoadingLeavesNothingInTheThreadsCache) {
  const ScratchDirectory directory;
  ASSERT_EQ(Outcome(WriteModelFile(directory.Path("model"), Stored())), "OK");
  OnThreads(1, [&](int) {
    EXPECT_EQ(Outcome(Model::Load(directory.Path("model"), {.device = GetParam()})), "OK");
    EXPECT_EQ(Context::Current().bytes_cached(), 0);
  });
}

TEST_P(HostTest, WorkGoesToTheHostsStream) {
  if (!GetParam().is_cuda()) {
    EXPECT_THAT(Outcome(Model::From(Stored(), {.cuda_stream = nullptr})), HasSubstr("needs a GPU"));
    return;
  }
  const Recommendation expected = Must(Model::From(Stored())).Recommend({"1", "2"}, kAll);
  // Null is CUDA's default stream, which cannot be captured.
  for (CUstream_st* chosen :
       {Context::Current().cuda_stream(), static_cast<CUstream_st*>(nullptr)}) {
    EXPECT_EQ(Context({.device = GetParam(), .cuda_stream = chosen}).cuda_stream(), chosen);
    StreamPool pool(Must(Model::From(Stored(), {.device = GetParam(), .cuda_stream = chosen})));
    const Stream stream = Must(pool.Open());
    pool.Append(stream, "1");
    pool.Append(stream, "2");
    ExpectAlike(pool.Recommend(stream, kAll), expected);
  }
}

std::atomic<int> signals_taken = 0;

TEST(HostOnCpuTest, TheHostsSignalsArriveAndSpoilNothing) {
  const Model model = Must(Model::From(RandomModel({.blocks = 1, .max_len = 64})));
  const std::vector<std::string> history(64, "7");
  const Recommendation expected = model.Recommend(history, kAll);
  const auto usual = std::signal(SIGUSR1, [](int) { ++signals_taken; });
  {
    // Without a limit, a sanitizer's slow handlers could keep a call from ever ending.
    std::atomic<int> left_for_this_call = 0;
    const std::jthread pest([&, target = pthread_self()](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::yield()) {
        if (left_for_this_call-- > 0) pthread_kill(target, SIGUSR1);
      }
    });
    for (int call = 0; call < 50 || signals_taken == 0; ++call) {
      left_for_this_call = 1000;
      ExpectAlike(model.Recommend(history, kAll), expected, 0);
    }
  }
  // Ignoring them discards any that are still on their way.
  EXPECT_NE(std::signal(SIGUSR1, SIG_IGN), usual);
  static_cast<void>(std::signal(SIGUSR1, usual));
}

}  // namespace
}  // namespace reel
