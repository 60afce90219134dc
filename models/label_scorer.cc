#include "reel/models/label_scorer.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "reel/core/graph.h"
#include "reel/core/internal/handles.h"
#include "reel/models/scorer.h"
#include "reel/ops/elementwise/elementwise.h"

namespace reel {
namespace {

// Histories with their candidates, which are encoded together.
class CandidateBatch {
 public:
  explicit CandidateBatch(const Recommender& model)
      : model_(model), events_(model.NewPacker()), slate_(model.NewSlatePacker()) {}

  void Add(const History& history, std::span<const int32_t> candidates) {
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
    // This takes all of the inputs to a GPU in one copy.
    std::optional<InputBuffer> inputs;
    if (CurrentDevice().is_cuda()) inputs.emplace(*internal::Handles().Add(events, slate));
    return Sigmoid(model_.Rank(events, slate, items).logits);
  }

 private:
  const Recommender& model_;
  EventPacker events_;
  SlatePacker slate_;
};

}  // namespace

std::vector<float> PredictLabels(const Recommender& model, const ItemEncoder& items,
                                 std::span<const History> histories, CandidateLists candidates) {
  // They are read only at the end, so that the host packs one batch while a GPU runs another.
  std::vector<Tensor> results;
  std::optional<CandidateBatch> batch;
  for (size_t user = 0; user < histories.size(); ++user) {
    for (std::span rest = candidates[user]; !rest.empty();) {
      const size_t count = std::min(rest.size(), kMostCandidatesAtOnce);
      (batch ? *batch : batch.emplace(model)).Add(histories[user], rest.first(count));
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
