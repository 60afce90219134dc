#include "reel/tests/serve/models.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

REEL_TEST_ON_EACH_DEVICE(VisitStreamsTest);

ModelConfig WithRepeats(bool visits, std::optional<TimeAnchor> anchor = TimeAnchor::kPrevious) {
  return {.dim = 12,
          .blocks = 2,
          .max_len = 6,
          .conv_width = 3,
          .time_anchor = anchor,
          .repeats = Toggle::kOn,
          .prior = 0.5,
          .visits = visits};
}

ModelConfig Biased(ModelConfig config) {
  config.bias = RelativeBias::kTime;
  return config;
}

// Far more steps than a window has, with a few unknown items among them.
Request ManyVisits() {
  Random random(1);
  Request request;
  for (int64_t event = 0, time = 1000; event < 60; ++event) {
    time += random.Below(2) * random.Below(100'000);
    request.history.push_back(
        std::to_string(random.Below(2) == 0 ? random.Below(4) : random.Below(33)));
    request.times.push_back(time);
  }
  return request;
}

TEST_P(VisitStreamsTest, EqualTheWholeHistoryAfterEveryEventAndAfterSaving) {
  const Request all = ManyVisits();
  for (const ModelConfig& config :
       {WithRepeats(true), WithRepeats(false), WithRepeats(true, std::nullopt),
        WithRepeats(true, TimeAnchor::kRequest), Biased(WithRepeats(true)),
        Biased(WithRepeats(true, TimeAnchor::kRequest))}) {
    const Model model = Must(Model::From(RandomModel(config), {.device = GetParam()}));
    StreamPool pool(model, {.slots = 3, .slide = 1});
    const Stream stream = Must(pool.Open());
    const Stream at_once = Must(pool.Open());
    std::vector<StreamEvent> events;
    Request whole;
    for (size_t event = 0; event < all.history.size(); ++event) {
      SCOPED_TRACE(event);
      whole.history.push_back(all.history[event]);
      whole.times.push_back(all.times[event]);
      events.push_back({at_once, all.history[event], all.times[event]});
      pool.Append(stream, all.history[event], all.times[event]);
      const Recommendation expected = model.Answer(whole, kAll);
      ExpectAlike(pool.Recommend(stream, kAll), expected);
      const Stream restored = Must(pool.Restore(pool.Save(stream)));
      ExpectAlike(pool.Recommend(restored, kAll), expected);
      pool.Close(restored);
    }
    pool.AppendEach(events);
    ExpectAlike(pool.Recommend(at_once, kAll), model.Answer(whole, kAll));
  }
}

TEST_P(VisitStreamsTest, TheOrderWithinAVisitChangesNoAnswer) {
  const Model model = Must(Model::From(RandomModel(WithRepeats(true)), {.device = GetParam()}));
  const Request request = ManyVisits();
  Request reversed = request;
  for (auto first = request.times.begin(); first != request.times.end();) {
    const auto last = std::upper_bound(first, request.times.end(), *first);
    const auto lines = reversed.history.begin() + (first - request.times.begin());
    std::reverse(lines, lines + (last - first));
    first = last;
  }
  ASSERT_NE(reversed.history, request.history);
  ExpectAlike(model.Answer(reversed, kAll), model.Answer(request, kAll), 0);
}

TEST_P(VisitStreamsTest, AShortlistAndALargeCatalogueKeepTheShifts) {
  const Model model =
      Must(Model::From(RandomModel(WithRepeats(true), 20'000), {.device = GetParam()}));
  const Request request = ManyVisits();
  Recommendation all = model.Answer(request, 20'000);
  const Shortlist among(model.items(), {.deny = {all.items.front().id}});
  all.items.resize(11);
  ExpectAlike(model.Answer(request, 11), all);
  all.items.erase(all.items.begin());
  ExpectAlike(model.Answer(request, 10, among), all);
}

}  // namespace
}  // namespace reel
