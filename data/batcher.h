#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "reel/core/random.h"
#include "reel/data/ages.h"
#include "reel/data/batch.h"
#include "reel/data/labels.h"
#include "reel/data/row_items.h"
#include "reel/data/split.h"

namespace reel {

// Some consecutive training steps of one user, which are events or visits as the split has it. Each
// is an input, and predicts the one after it.
struct Crop {
  int32_t user = 0;
  int64_t first = 0;
  int64_t length = 0;
};

// The crops of one step.
using BatchPlan = std::vector<Crop>;

// The items against which a sampled softmax ranks a step's targets. One may come up several times.
struct Negatives {
  std::vector<int32_t> items;
  // The natural log of the chance that each had of coming up at all.
  std::vector<float> log_q;
};

// How the events of a log become a ranking head's candidates.
struct CandidateOptions {
  // Without any, batches have no candidates.
  Labels labels;
  // A candidate is an event from one of so many steps after the history that it is shown.
  int64_t reach = 1;
  // Whether they all follow their crop, which is then cut short at random. Otherwise each event
  // goes among the crop's rows, at a random place within reach.
  bool at_ends = false;
  // As in SlatePacker.
  bool knows_request = false;
};

struct BatcherOptions {
  int64_t max_len = 200;
  // The most rows that a batch may have; at least max_len.
  int64_t batch_tokens = 4096;
  // How many steps ahead of an input the loss looks.
  int64_t window = 1;
  // The most negatives that a batch may have; 0 for a full softmax.
  int64_t negatives = 0;
  // Takes only each history's latest max_len inputs, rather than random crops of all of it.
  bool latest_only = false;
  // A row weighs 1 + exp(-age / recency) before all are scaled to a mean of 1, where its age is how
  // many training steps follow its target. With 0, all weigh the same.
  double recency = 0;
  // It also weighs what Ages gives its target.
  double half_life = 0;
  // Whether the model has a term for repeats.
  bool repeats = false;
  // Those that it reads of events and users.
  FeatureSpaces features;
  CandidateOptions candidates;
};

// What a batch shares with the others of its step.
struct StepShare {
  // Of all of them, which the loss is a mean over. 0 stands for the batch's own.
  int64_t tokens = 0;
  Negatives negatives;
  // Decides where candidates go.
  uint64_t key = 0;
};

// What some crops take up in a batch.
struct BatchLoad {
  BatchLoad operator+(const BatchLoad& more) const;
  bool FitsIn(const BatchLoad& room) const;

  int64_t rows = 0;
  int64_t sequences = 0;
  // These three are only for RowItems: the items of visits, the lists' entries, and at most how
  // many distinct items those name.
  int64_t members = 0;
  int64_t entries = 0;
  int64_t named = 0;
  // At most how many candidates there are.
  int64_t candidates = 0;
};

// Turns a log's training events into batches of fixed capacity.
class Batcher {
 public:
  // The split's log must outlive this.
  Batcher(const Split& split, const BatcherOptions& options);

  const Split& split() const { return split_; }
  const Labels& labels() const { return options_.candidates.labels; }
  // Whether any row has something to predict.
  bool has_targets() const { return epoch_load_.rows > 0 && mean_weight_ > 0; }
  // The inputs of an epoch. Every epoch has the same number.
  int64_t tokens_per_epoch() const { return epoch_load_.rows; }
  Capacity capacity() const { return {room_.rows, room_.sequences}; }
  const BatchLoad& room() const { return room_; }
  // About what the crops of an epoch add up to.
  const BatchLoad& epoch_load() const { return epoch_load_; }
  // The size of Batch::listed.
  int64_t most_listed() const { return most_listed_; }

  // Draws ceil(inputs / max_len) random crops from each history, or takes its latest. It shuffles
  // them, and fills one batch after another.
  std::vector<BatchPlan> PlanEpoch(Random random) const;

  // On the CPU.
  Batch Pack(std::span<const Crop> whole, const StepShare& step = {}) const;

 private:
  class Renumbering;

  int64_t StepsOf(int32_t user) const;
  // Where a step starts among the user's events.
  int64_t PlaceOf(int32_t user, int64_t step) const;
  BatchLoad LoadOf(const Crop& crop) const;
  // Enough for any one crop, and for a usual batch and a half.
  void MakeRoomForLists();
  std::vector<Crop> DrawCrops(Random& random) const;
  // Before they are scaled.
  void AppendWeights(const Crop& crop, std::vector<float>& weights) const;
  Jagged PackFuture(std::span<const Crop> crops, Renumbering& numbers) const;
  RowItems PackLists(std::span<const Crop> crops, std::span<const float> weights,
                     Renumbering& numbers) const;

  bool has_labels() const { return labels().size() > 0; }
  int64_t MostCandidatesOf(const Crop& crop) const;
  void MakeRoomForCandidates(std::span<const Crop> epoch);
  // With the length that it has if its candidates follow it.
  Crop CutShort(Crop crop, uint64_t key) const;
  // Calls `visit(history, event, how many of the crop's rows it follows, weight)` for each one.
  template <typename Visit>
  void ForEachCandidate(const Crop& crop, uint64_t key, const Visit& visit) const;
  Labelled PackLabels(std::span<const Crop> crops, const Events& events, uint64_t key,
                      int64_t tokens, Renumbering& numbers) const;

  Split split_;
  BatcherOptions options_;
  ListOptions list_options_;
  // If batches have RowItems.
  std::optional<StepIndex> index_;
  Ages ages_;
  BatchLoad epoch_load_;
  BatchLoad room_;
  int64_t most_listed_ = 0;
  double mean_weight_ = 1;
  // The candidates' weights for each row.
  double label_weight_ = 1;
};

int64_t TokensIn(std::span<const Crop> crops);
int64_t TokensIn(std::span<const BatchPlan> batches);

}  // namespace reel
