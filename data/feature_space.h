#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include "reel/data/terms.h"

namespace reel {

// What a model knows of some columns. A token has a learned vector. A category, a tag or a word is
// one if several rows have it. A number is shared between the two nearest of its column's
// quantiles, which are tokens. A vector is centred and scaled. Copies share their storage.
class FeatureSpace {
 public:
  // Of categories, tags and words in all columns. The commonest are kept.
  static constexpr int64_t kMostTokens = 1 << 17;

  // What it consists of.
  struct Parts {
    FeatureKinds kinds;
    // Ascending. A token is a place among these.
    std::vector<Term> terms;
    // For each column, the most tokens that a cell gives, or the length of its vectors.
    std::vector<int64_t> sizes;
    // For each column of vectors, their mean and then their root mean square distance from it.
    std::vector<float> moments;
  };

  // What to fit one to.
  struct Sample {
    const FeatureKinds& kinds;
    const TermLists& rows;
    // How often training meets each row. Only those that it does count.
    std::span<const int64_t> uses;
    // Items need a vector whatever their cells, so each column gets a token for saying nothing
    // known. And a value that one trained item shares with a new one is a token.
    bool of_items = false;
    // What a category, a tag or a word needs to be a token.
    int64_t least_uses = 2;
  };

  FeatureSpace() = default;
  // It keeps what `earlier` knows of the same columns, so that a model of that can be trained on.
  static FeatureSpace Fit(const Sample& sample, const FeatureSpace& earlier);
  static absl::StatusOr<FeatureSpace> From(Parts parts);

  bool empty() const { return state_->columns.empty(); }
  const Parts& parts() const { return state_->parts; }
  const FeatureKinds& kinds() const { return parts().kinds; }
  const std::vector<FeatureColumn>& columns() const { return state_->columns; }
  int64_t tokens() const { return std::ssize(parts().terms); }
  // Of a row of Features: its tokens, and its vectors end to end.
  int64_t width() const { return state_->width; }
  int64_t vector_length() const { return state_->length; }

  // The token of a term, or -1.
  int32_t Find(Term term) const;
  // An error unless the vectors in a row have the lengths of this space's.
  absl::Status CheckVectors(std::span<const Term> row) const;
  // TermsOf its columns, after that check.
  absl::StatusOr<std::vector<Term>> Parse(const Cells& cells) const;

 private:
  struct State {
    Parts parts;
    std::vector<FeatureColumn> columns;
    absl::flat_hash_map<Term, int32_t> tokens;
    int64_t width = 0;
    int64_t length = 0;
  };

  explicit FeatureSpace(Parts parts);

  std::shared_ptr<const State> state_ = std::make_shared<const State>();
};

// All that a model knows of features. Any may be empty.
struct FeatureSpaces {
  FeatureSpace items;
  FeatureSpace events;
  FeatureSpace users;
};

}  // namespace reel
