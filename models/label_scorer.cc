#include "reel/models/label_scorer.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "reel/core/internal/handles.h"
#include "reel/models/scorer.h"
#include "reel/ops/embedding/embedding.h"
#include "reel/ops/lists/lists.h"

namespace reel {
namespace {

// Histories with their candidates, which are encoded together.
class CandidateBatch {
 public:
  explicit CandidateBatch(const Recommender& model)
      : model_(model), events_(model.NewPacker()), slate_(model.NewSlatePacker()) {}

  void Add(const History& history, std::span<const float> leans,
           std::span<const int32_t> candidates) {
    leans_.insert(leans_.end(), leans.begin(), leans.end());
    const int64_t before = events_.rows();
    events_.AddLatestKnown(history, model_.config().max_len);
    for (const int32_t item : candidates) slate_.Add(item, events_.rows() - before);
    slate_.EndSequence();
  }

  // Larger ones are slower, since a GPU waits for the first to be packed.
  bool full() const {
    return std::max(events_.rows(), events_.members()) + slate_.size() >= MostBatchRows() / 3;
  }

  Tensor Predict(const ItemEncoder& items) && {
    Events events = std::move(events_).Pack();
    Slate slate = std::move(slate_).Pack(events, /*at_ends=*/true);
    Tensor leans = Tensor::Of(leans_, Device::Cpu())
                       .Reshape({events.segments.sequences(), items.leans().cols()});
    MoveToCurrentDevice(internal::Handles().Add(events, slate, leans));
    return model_.head().Chances(model_.Rank(events, slate, items).logits,
                                 CopyRows(items.leans(), slate.items.values()),
                                 RepeatEach(leans, slate.items.segments()));
  }

 private:
  const Recommender& model_;
  EventPacker events_;
  SlatePacker slate_;
  std::vector<float> leans_;
};

}  // namespace

std::vector<float> PredictLabels(const Recommender& model, const ItemEncoder& items,
                                 std::span<const History> histories, CandidateLists candidates) {
  const std::vector<float> leans = model.head().UserLeans(histories);
  const int64_t labels = items.leans().cols();
  // They are read only at the end, so that the host packs one batch while a GPU runs another.
  std::vector<Tensor> results;
  std::optional<CandidateBatch> batch;
  for (size_t user = 0; user < histories.size(); ++user) {
    for (std::span rest = candidates[user]; !rest.empty();) {
      const size_t count = std::min(rest.size(), kMostCandidatesAtOnce);
      (batch ? *batch : batch.emplace(model))
          .Add(histories[user], std::span(leans).subspan(user * labels, labels), rest.first(count));
      rest = rest.subspan(count);
      if (!batch->full()) continue;
      results.push_back(std::move(*batch).Predict(items));
      batch.reset();
    }
  }
  if (batch) results.push_back(std::move(*batch).Predict(items));

  std::vector<float> chances;
  for (const Tensor& result : results)
    std::ranges::copy(result.ToVector<float>(), std::back_inserter(chances));
  return chances;
}

}  // namespace reel
