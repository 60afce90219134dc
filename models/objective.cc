#include "reel/models/objective.h"

#include "reel/core/context.h"
#include "reel/core/error.h"
#include "reel/core/internal/aside.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/elementwise/losses.h"
#include "reel/ops/embedding/embedding.h"
#include "reel/ops/layout/layout.h"
#include "reel/ops/lists/lists.h"
#include "reel/ops/loss/loss.h"
#include "reel/ops/reduce/reduce.h"

namespace reel {
namespace {

// The mean of all items' vectors, [1, dim]. A sample's negatives give an estimate of it, each
// standing for more items the less likely it was to be drawn. That chance is of being drawn at all,
// so an item counts once however often it was.
Tensor MeanVector(const Tensor& table, const Candidates& negatives) {
  if (!negatives.defined()) return Mean(table, 0);
  const auto [ids, log_q] = WithoutRepeats(negatives, table.rows());
  const Tensor weights = Cast(Exp(-log_q), SumType(table.dtype())).Reshape({ids.size(), 1});
  return Sum(GatherRows(table, ids) * weights, 0) / Sum(weights);
}

// What a term, be it of each row or of the whole batch, adds to the loss of the step.
NamedLoss ShareOf(const NamedLoss& term, const Batch& batch) {
  Tensor value = term.value;
  const int64_t rows = batch.row_weights.size();
  // A branch that takes candidates has rows for them too.
  if (const Slate& slate = batch.labelled.slate;
      slate.defined() && value.defined() && value.size() == slate.sources.size())
    value = GatherRows(value.Reshape({value.size(), 1}), slate.merged.targets.history);
  Require(value.defined() && (value.size() == 1 || (value.rows() == rows && value.cols() == 1)),
          "Objective", "the term ", term.name, " must be a scalar or have a value for each of ",
          rows, " rows, got ", value);
  const DType dtype = SumType(value.dtype());
  const bool by_row = value.size() == rows && value.rank() > 0;
  const Tensor weights =
      (by_row ? batch.row_weights : batch.share).To(dtype).Reshape(value.shape());
  // A mean over no rows, or the loss of a spare one, may be anything.
  return {term.name, Sum(Where(weights, value, 0) * weights)};
}

// The sum over the labels, as a mean over the step's candidates.
Tensor LabelLoss(const Tensor& logits, const Labelled& truth) {
  const Tensor losses =
      BinaryCrossEntropy(logits, truth.labels.To(logits.dtype()), Reduction::kNone);
  return Sum(losses * truth.weights.To(logits.dtype()));
}

}  // namespace

// What one batch's rows are to predict, be it from its future or from its lists.
class Objective::Targets {
 public:
  // What a query makes of the items. Only lists have logits.
  struct Scores {
    Tensor queries;
    Tensor logits;
  };

  Targets(const Objective& objective, const Batch& batch, const ItemEncoder& items)
      : model_(objective.model_),
        batch_(batch),
        items_(items),
        table_(items.Outputs()),
        shared_order_(objective.top_head_ ? 0 : objective.config_.top_weight),
        options_{.scale = model_.score_scale(), .candidates = {batch.negatives, batch.log_q}} {
    const Events& events = batch.events;
    if (objective.config_.exclude_seen == Toggle::kOn) {
      options_.excluded = {events.items, events.segments};
      options_.visits = events.visits;
    }
    if (listed()) return;
    next_ = objective.next_item_(events.segments, batch.future);
    if (objective.config_.top_weight > 0 && objective.config_.has_next_item())
      order_ = objective.token_order_(events.segments, batch.future);
    if (!objective.config_.has_next_item()) return;
    mixed_ = shared_order_ > 0 ? MixTargets(next_, order_, shared_order_) : next_;
    if (options_.candidates.defined()) return;
    const DType dtype = Context::Current().precision();
    if (!objective.top_head_) {
      full_.emplace(dtype, table_, mixed_, batch.row_weights, options_);
      return;
    }
    options_.heads = 2;
    const int64_t rows = batch.row_weights.size();
    const Tensor twice = Broadcast(batch.row_weights.Reshape({rows, 1}), {rows, 2});
    full_.emplace(dtype, table_, AlternateTargets(next_, order_, objective.config_.top_weight),
                  twice.Reshape({2 * rows}), options_);
  }

  // Whether NextLoss takes the queries of two heads in turn, and includes the token-order loss.
  bool AlternatesHeads() const { return full_ && order_.ids.defined() && shared_order_ == 0; }

  const Tensor& table() const { return table_; }
  Tensor NextItems() const {
    return listed() ? batch_.lists.one_next : next_.ids.Reshape({next_.ids.rows()});
  }

  Scores Score(const Tensor& queries) const {
    if (!listed()) return {queries};
    const RowItems& lists = batch_.lists;
    const Tensor logits = options_.scale * ScoreEach(queries, table_, lists.ids);
    if (!model_.config().has_repeats()) return {queries, logits};
    return {queries, logits + model_.RepeatShifts(queries, lists.ids, lists.facts, items_)};
  }

  // The loss on the next step, plus the token-order loss if that has no head of its own.
  Tensor NextLoss(const Scores& scores) const {
    if (!listed()) return full_ ? (*full_)(scores.queries) : Loss(scores, mixed_);
    const RowItems& lists = batch_.lists;
    return Loss(scores, shared_order_ > 0 ? lists.next + shared_order_ * lists.order : lists.next);
  }

  Tensor OrderLoss(const Scores& scores) const {
    return listed() ? Loss(scores, batch_.lists.order) : Loss(scores, order_);
  }

  // Moving weight from the targets to all items leaves the normaliser as it is. It only trades the
  // targets' scores for the mean score, which is that of the mean vector.
  Tensor SmoothingLoss(const Scores& scores, double share) const {
    const Tensor& queries = scores.queries;
    const Tensor targets = listed() ? Tensor() : GatherRows(table_, NextItems());
    const Tensor mean = MeanVector(table_, options_.candidates);
    const Tensor margins = Sum(queries * (listed() ? -mean : targets - mean), 1);
    const Tensor weights = Cast(batch_.row_weights, margins.dtype()).Reshape(margins.shape());
    const Tensor loss = Scale(Sum(margins * weights), share * options_.scale);
    return listed() ? loss + share * Sum(scores.logits * batch_.lists.next.To(margins.dtype()))
                    : loss;
  }

 private:
  bool listed() const { return batch_.lists.ids.defined(); }

  Tensor Loss(const Scores& scores, const SparseTargets& targets) const {
    return LinearSoftmaxLoss(scores.queries, table_, targets, batch_.row_weights, options_);
  }
  Tensor Loss(const Scores& scores, const Tensor& weights) const {
    return ListedSoftmaxLoss(scores.queries, table_,
                             {batch_.lists.ids, scores.logits, weights.To(scores.logits.dtype())},
                             options_);
  }

  const Recommender& model_;
  const Batch& batch_;
  const ItemEncoder& items_;
  Tensor table_;
  double shared_order_;
  LinearSoftmaxLossOptions options_;
  SparseTargets next_;
  SparseTargets order_;
  SparseTargets mixed_;
  std::optional<FullSoftmaxLoss> full_;
};

Objective::Objective(Recommender& model, const LossConfig& config, const LossFactories& factories,
                     bool recomputes)
    : model_(model),
      config_(config),
      next_item_({.vocab = model.items().size(), .window = 1}),
      token_order_({.vocab = model.items().size(), .window = config.top_window}),
      recomputes_(recomputes) {
  const absl::Status settled = SettleLosses(config_, factories);
  Require(settled.ok(), "Objective", settled.message());
  for (const std::string& name : config.terms) {
    if (name == LossConfig::kNextItem) continue;
    const LossFactory& factory = factories.at(name);
    terms_.push_back({name, factory.make(model.config(), config_.parts.Of(name, factory.keys))});
  }
  if (config.has_next_item() && config.top_weight > 0 && !config.top_shares_head) {
    top_head_.emplace(LinearOptions{.in = model.config().dim, .out = model.config().dim});
  }
}

Losses Objective::operator()(const Batch& batch, const Tensor& listed_rows) const {
  const ModelConfig& shape = model_.config();
  const Slate& slate = batch.labelled.slate;
  Require(shape.visits == batch.events.visits.defined() &&
              shape.has_repeats() == batch.lists.facts.defined() &&
              model_.has_labels() == slate.defined(),
          "Objective", "the batch and the model differ in visits, repeats or labels");
  const ItemEncoder items =
      (listed_rows.defined() ? model_.items().Over(batch.listed, listed_rows) : model_.items())
          .Summed();
  const AddedLosses added;
  std::unique_ptr<const Targets> prepared;
  internal::Aside preparing(batch.row_weights.device(),
                            [&] { prepared = std::make_unique<Targets>(*this, batch, items); });
  const auto [states, logits] =
      slate.defined() ? model_.Rank(batch.events, slate, items, recomputes_)
                      : Recommender::Ranked{model_.Encode(batch.events, items, recomputes_)};
  preparing.Join();
  const Targets& targets = *prepared;
  const bool reads_queries = !targets.AlternatesHeads() || !terms_.empty() || config_.smoothing > 0;
  const Prediction prediction = {
      .batch = batch,
      .states = states,
      .queries = reads_queries ? model_.Queries(states.values()) : Tensor(),
      .vectors = targets.table(),
      .score_scale = model_.score_scale(),
      .next_items = targets.NextItems()};
  Losses losses;
  if (config_.has_next_item()) AddNextItem(targets, prediction, losses);
  if (logits.defined())
    losses.terms.push_back({"labels", Scale(LabelLoss(logits, batch.labelled), shape.rank.weight)});
  for (const auto& [name, term] : terms_)
    losses.terms.push_back(ShareOf({name, (*term)(prediction)}, batch));
  for (const NamedLoss& term : added.terms()) losses.terms.push_back(ShareOf(term, batch));
  return losses;
}

void Objective::AddNextItem(const Targets& targets, const Prediction& prediction,
                            Losses& losses) const {
  const Targets::Scores scores = targets.Score(prediction.queries);
  const Tensor& states = prediction.states.values();
  const Tensor own = top_head_ ? Tensor((*top_head_)(Lazy(states))) : Tensor();
  if (targets.AlternatesHeads()) {
    const Tensor both = Concat({states, own}, 1).Reshape({2 * states.rows(), states.cols()});
    losses.terms.push_back({"next_item", targets.NextLoss({model_.Queries(both)})});
  } else {
    losses.terms.push_back({"next_item", targets.NextLoss(scores)});
    if (own.defined()) {
      const Tensor order = targets.OrderLoss(targets.Score(model_.Queries(own)));
      losses.terms.push_back({"token_order", Scale(order, config_.top_weight)});
    }
  }
  if (config_.smoothing > 0)
    losses.terms.push_back({"smoothing", targets.SmoothingLoss(scores, config_.smoothing)});
}

void Objective::Declare(Members& members) {
  members.Add("model", model_);
  if (top_head_) members.Add("top_head", *top_head_);
  for (const auto& [name, term] : terms_) members.Add("loss." + name, *term);
}

}  // namespace reel
