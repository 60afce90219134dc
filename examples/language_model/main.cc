// A tiny language model over bytes. It learns a verse with the token-order loss beside the next
// token's, and recites it a convolution step at a time.
#include <array>
#include <iostream>
#include <string_view>

#include "reel/core/context.h"
#include "reel/ops/conv/conv.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/embedding/embedding.h"
#include "reel/ops/norm/norm.h"
#include "reel/ops/ranking/ranking.h"
#include "reel/ops/top_targets/top_targets.h"
#include "reel/train/adamw.h"

namespace {

using reel::Jagged;
using reel::Tensor;

// William Blake, Auguries of Innocence.
constexpr std::string_view kVerse =
    "To see a World in a Grain of Sand\n"
    "And a Heaven in a Wild Flower\n"
    "Hold Infinity in the palm of your hand\n"
    "And Eternity in an hour\n";
constexpr int64_t kVocab = 128;
constexpr int64_t kDim = 32;

Jagged TokensOf(std::string_view text) {
  return {Tensor::Of(std::vector<int32_t>(text.begin(), text.end())),
          reel::Segments::FromLengths({std::ssize(text)})};
}

class LanguageModel : public reel::Module {
 public:
  Tensor Loss(std::string_view text) const {
    const Jagged inputs = TokensOf(text.substr(0, text.size() - 1));
    const Jagged future = TokensOf(text.substr(1));
    Jagged x = bytes_(inputs);
    for (const reel::DynamicConv& conv : convs_) x = x + conv(LayerNorm(x));

    const Tensor states = LayerNorm(x.values());
    const Tensor mean =
        Tensor::Full({states.rows()}, 1 / static_cast<double>(states.rows()), reel::DType::kF32);
    const Tensor next_loss =
        LinearSoftmaxLoss(states, next_head_.weight(), next_(inputs.segments(), future), mean);
    return next_loss + 0.5 * LinearSoftmaxLoss(states, order_head_.weight(),
                                               order_(inputs.segments(), future), mean);
  }

  // Follows `text` with its likeliest bytes, until it has `length`.
  std::string Complete(std::string text, size_t length) const {
    std::vector<reel::ConvCache> caches;
    caches.reserve(convs_.size());
    for (const reel::DynamicConv& conv : convs_)
      caches.push_back({conv.NewCache(1, reel::DType::kF32)});
    for (size_t i = 0; text.size() < length; ++i) {
      Tensor x = bytes_(Tensor::Of<int32_t>({text[i]}));
      for (size_t layer = 0; layer < convs_.size(); ++layer)
        x = x + convs_[layer].Step(LayerNorm(x), caches[layer]);
      if (i + 1 < text.size()) continue;
      text += static_cast<char>(
          FindTopItems(LayerNorm(x), next_head_.weight(), 1).ids.ToVector<int32_t>()[0]);
    }
    return text;
  }

 private:
  void Declare(reel::Members& members) override {
    members.Add("bytes", bytes_);
    for (size_t layer = 0; layer < convs_.size(); ++layer)
      members.Add("conv" + std::to_string(layer), convs_[layer]);
    members.Add("next_head", next_head_);
    members.Add("order_head", order_head_);
  }

  static reel::DynamicConv Layer() {
    return reel::DynamicConv({.dim = kDim, .width = 6, .silu = true});
  }

  reel::Embedding bytes_{{.count = kVocab, .dim = kDim, .deviation = 1}};
  std::array<reel::DynamicConv, 3> convs_ = {Layer(), Layer(), Layer()};
  reel::Linear next_head_{{.in = kDim, .out = kVocab, .bias = false}};
  reel::Linear order_head_{{.in = kDim, .out = kVocab, .bias = false}};
  reel::TopTargetEncoder next_{{.vocab = kVocab, .window = 1}};
  reel::TopTargetEncoder order_{{.vocab = kVocab, .window = 8}};
};

}  // namespace

int main() {
  reel::Context context({.device = reel::Device::Best()});
  const reel::ContextScope scope(context);
  LanguageModel model;
  reel::AdamW optimizer(model, {});
  for (int step = 0; step <= 150; ++step) {
    reel::Tape tape;
    optimizer.Watch(tape);
    const Tensor loss = model.Loss(kVerse);
    tape.Backward(loss);
    optimizer.Step(0.01);
    if (step % 50 == 0) std::cout << "step " << step << ": loss " << loss.Item() << '\n';
  }
  std::cout << model.Complete("To", kVerse.size());
}
