#include "reel/models/rank_head.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "reel/data/label_means.h"
#include "reel/ops/elementwise/arithmetic.h"
#include "reel/ops/elementwise/elementwise.h"

namespace reel {
namespace {

constexpr std::array kCalibrationRows = {&Calibration::shift, &Calibration::of_logit,
                                         &Calibration::of_item, &Calibration::of_user};

}  // namespace

RankHead::RankHead(const ModelConfig& config, const FeatureKinds& kinds)
    : pace_(config.pace()),
      max_len_(config.max_len),
      test_(TestFor(config.rank.labels, kinds).value_or(nullptr)),
      hidden_({.in = config.dim, .out = config.dim}),
      out_({.in = config.dim, .out = std::ssize(config.rank.labels)}),
      base_(Tensor::Zeros({std::ssize(config.rank.labels)}, DType::kF32)),
      calibration_(Tensor::Empty({std::ssize(kCalibrationRows), base_.size()}, DType::kF32)) {
  Calibrate(std::vector<Calibration>(base_.size()));
}

Tensor RankHead::operator()(const Tensor& states) const {
  const Tensor hidden = Silu(hidden_(Lazy(states)));
  // In bf16, many candidates would tie.
  return out_(hidden.To(SumType(hidden.dtype()))) + base_;
}

Tensor RankHead::Chances(const Tensor& logits, const Tensor& item_leans,
                         const Tensor& user_leans) const {
  const auto row = [this](int64_t i) { return calibration_.Rows(i, i + 1); };
  return Sigmoid(row(0) + row(1) * logits + row(2) * item_leans + row(3) * user_leans);
}

std::vector<float> RankHead::UserLeans(std::span<const History> histories) const {
  const std::vector<double> base = base_.ToVector<double>();
  std::vector<float> leans;
  for (const History& history : histories) {
    std::vector<double> hits(base.size());
    double events = 0;
    for (int64_t event = pace_.LatestKnown(history, max_len_); test_ && event < history.size();
         ++event) {
      const std::span terms = history.TermsOf(event);
      if (history.items[event] < 0 || terms.empty()) continue;
      ++events;
      const uint64_t bits = test_(terms);
      for (size_t label = 0; label < hits.size(); ++label)
        hits[label] += static_cast<double>(bits >> label & 1);
    }
    for (size_t label = 0; label < hits.size(); ++label)
      leans.push_back(
          static_cast<float>(Lean(hits[label], events, 1 / (1 + std::exp(-base[label])))));
  }
  return leans;
}

void RankHead::SetRates(std::span<const double> rates) const {
  std::vector<float> logits(rates.size());
  std::ranges::transform(rates, logits.begin(), LogOdds);
  base_.CopyFrom(Tensor::Of(logits, base_.device()));
}

void RankHead::Calibrate(std::span<const Calibration> labels) const {
  std::vector<float> values;
  for (const auto member : kCalibrationRows) {
    for (const Calibration& label : labels) values.push_back(label.*member);
  }
  calibration_.CopyFrom(Tensor::Of(values, calibration_.device()).Reshape(calibration_.shape()));
}

void RankHead::CopyCalibration(const TensorMap& from, TensorMap& to) {
  if (const auto found = from.find(std::string(kName) + ".calibration"); found != from.end())
    to[found->first] = found->second;
}

void RankHead::Declare(Members& members) {
  members.Add("hidden", hidden_);
  members.Add("out", out_);
  members.AddFrozen("base", base_);
  members.AddFrozen("calibration", calibration_);
}

}  // namespace reel
