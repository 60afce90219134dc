// Branches and a loss term such as a user would write.
#pragma once

#include "reel/core/random.h"
#include "reel/models/branch.h"
#include "reel/models/loss_term.h"
#include "reel/ops/attention/cached_attention.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/embedding/embedding.h"
#include "reel/ops/layout/layout.h"
#include "reel/ops/linear/linear.h"
#include "reel/ops/norm/norm.h"
#include "reel/ops/reduce/reduce.h"
#include "reel/ops/sequence/sequence.h"

namespace reel {

// Each row goes through the experts that it chooses, and a loss keeps them equally busy.
class Experts : public RowwiseBranch {
 public:
  struct Config {
    int64_t count = 4;
    double balance = 0.01;
    std::vector<std::string> notes;

    void Declare(Keys keys) {
      keys.Add("count", count, {1, 64}, "How many experts there are.");
      keys.Affecting(Affects::kSteps).Add("balance", balance, {}, "The weight of the loss.");
      keys.Add("notes", notes, "Any text.");
      keys.Check("count", [this] { return count >= kChosen; }, "each row takes two");
    }
  };

  Experts(const ModelConfig& model, Config config)
      : config_(std::move(config)),
        route_({.in = model.dim, .out = config_.count}),
        experts_({.in = model.dim, .out = config_.count * model.dim}) {}

  Jagged Forward(const Jagged& x) const override {
    const Tensor normed = LayerNorm(x.values());
    const Tensor odds = Softmax(route_(normed));
    const auto [best, ids] = TopK(odds, kChosen);
    const Tensor gates = ScatterColumns(best, ids, config_.count);
    AddLoss("balance", [&] {
      return config_.balance *
             Sum(MeanOfLiveRows(x.With(gates > 0)) * MeanOfLiveRows(x.With(odds)));
    });
    const int64_t rows = normed.rows();
    const Tensor all = Tanh(experts_(normed)).Reshape({rows, config_.count, normed.cols()});
    return x + MatMul(gates.Reshape({rows, 1, config_.count}), all).Reshape(normed.shape());
  }

 private:
  static constexpr int64_t kChosen = 2;

  void Declare(Members& members) override {
    members.Add("route", route_);
    members.Add("experts", experts_);
  }

  Config config_;
  Linear route_;
  Linear experts_;
};

// Attention whose queries and keys are turned by their positions.
class Rotary : public Branch {
 public:
  explicit Rotary(const ModelConfig& model)
      : model_(model),
        qkv_({.in = model.dim, .out = 3 * model.dim}),
        speeds_(RandomUniform({1, model.dim / 2})) {}

  Jagged Forward(const Jagged& x) const override {
    const auto [q, k, v] = Project(x, {});
    return x + CausalAttention(q, k, v, {});
  }

  std::optional<BranchCache> NewCache(int64_t slots, DType dtype) const override {
    return BranchCache{Tensor::Empty({slots, model_.max_len, 2 * model_.dim}, dtype)};
  }
  Jagged Continue(const Jagged& x, const BranchCache& cache,
                  const StreamPlaces& places) const override {
    const auto [q, k, v] = Project(x, places.starts);
    return x + CachedAttention(q, k, v, {},
                               {cache[0], places.slots, places.starts, places.provisional});
  }

 private:
  std::array<Jagged, 3> Project(const Jagged& x, const Indices& starts) const {
    const Jagged angles = RowPositions(x, starts) * speeds_;
    const auto turn = [&](const Jagged& rows) {
      const auto [a, b] = rows.Split<2>();
      return Cast(Concat({a * Cos(angles) - b * Sin(angles), a * Sin(angles) + b * Cos(angles)}),
                  rows.values().dtype());
    };
    const auto [q, k, v] = qkv_(LayerNorm(x)).Split<3>();
    return {turn(q), turn(k), v};
  }

  void Declare(Members& members) override {
    members.Add("qkv", qkv_);
    members.AddFrozen("speeds", speeds_);
  }

  ModelConfig model_;
  Linear qkv_;
  Tensor speeds_;
};

// Pulls a projection of each query towards the next item's vector.
class Pull : public LossTerm {
 public:
  struct Config {
    double weight = 1;

    void Declare(Keys keys) { keys.Add("weight", weight, {}, "Multiplies the term."); }
  };

  Pull(const ModelConfig& model, const Config& config)
      : weight_(config.weight), head_({.in = model.dim, .out = model.dim}) {}

  Tensor operator()(const Prediction& p) const override {
    const Tensor gap = head_(p.queries) - GatherRows(p.vectors, p.next_items);
    return weight_ * Sum(gap * gap, 1);
  }

 private:
  void Declare(Members& members) override { members.Add("head", head_); }

  double weight_;
  Linear head_;
};

}  // namespace reel
