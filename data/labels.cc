#include "reel/data/labels.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "reel/core/internal/status.h"

namespace reel {
namespace {

using internal::BadInput;
using internal::Quoted;

// Each comes before any that begins it.
constexpr std::array<std::string_view, 6> kOperators = {"==", "!=", "<=", ">=", "<", ">"};
constexpr std::string_view kOperatorSigns = "=!<>";

struct Comparison {
  bool orders() const { return op.starts_with('<') || op.starts_with('>'); }

  std::string column;
  std::string_view op;
  std::string value;
};

// It holds if all the comparisons of any group do.
using Condition = std::vector<std::vector<Comparison>>;

class ConditionParser {
 public:
  // `text` ends with a space, and outlives this.
  explicit ConditionParser(std::string_view text) : rest_(text) {}

  std::optional<Condition> Parse() && {
    Condition condition(1);
    for (;;) {
      Comparison& comparison = condition.back().emplace_back();
      if (!ReadOperand(comparison.column) || !ReadOperator(comparison.op) ||
          !ReadOperand(comparison.value))
        return std::nullopt;
      if (rest_.empty()) return condition;
      if (Take("or ")) {
        condition.emplace_back();
      } else if (!Take("and ")) {
        return std::nullopt;
      }
    }
  }

 private:
  void SkipSpaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }
  bool Take(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  // Text in quotes, or else up to an operator, an `and` or an `or`.
  bool ReadOperand(std::string& operand) {
    SkipSpaces();
    if (rest_.starts_with('"') || rest_.starts_with('\'')) {
      const size_t end = rest_.find(rest_.front(), 1);
      if (end == std::string_view::npos) return false;
      operand = rest_.substr(1, end - 1);
      rest_.remove_prefix(end + 1);
    } else {
      operand = rest_.substr(0, std::min({rest_.find_first_of(kOperatorSigns), rest_.find(" and "),
                                          rest_.find(" or ")}));
      rest_.remove_prefix(operand.size());
      operand.erase(operand.find_last_not_of(' ') + 1);
      // These would be taken for part of a value, by someone who meant them as in a program.
      if (operand.empty() || operand.find_first_of("()|&") != std::string::npos) return false;
    }
    SkipSpaces();
    return true;
  }

  bool ReadOperator(std::string_view& op) {
    const auto* found =
        std::ranges::find_if(kOperators, [this](std::string_view one) { return Take(one); });
    if (found != kOperators.end()) op = *found;
    return found != kOperators.end();
  }

  std::string_view rest_;
};

std::string KeyOfLabel(const std::string& label) { return "rank.labels." + label; }

absl::StatusOr<Condition> ParseCondition(const std::string& label, const std::string& text) {
  if (std::optional<Condition> condition = ConditionParser(text + " ").Parse())
    return *std::move(condition);
  return BadInput(KeyOfLabel(label), " is ", Quoted(text),
                  ", which is no condition such as `rating >= 4` or `event == cart or event == "
                  "purchase`");
}

// A comparison in the terms of its column.
class CellTest {
 public:
  static absl::StatusOr<CellTest> Of(const Comparison& comparison, const FeatureKinds& kinds) {
    const auto found = kinds.find(comparison.column);
    if (found == kinds.end()) return BadInput("the log has no column ", Quoted(comparison.column));
    const FeatureKind kind = found->second;
    if (kind == FeatureKind::kVector || (comparison.orders() && kind != FeatureKind::kNumber))
      return BadInput(comparison.op, " cannot test ", Describe({*found}), "; see data.features");
    CellTest test(FeatureColumn(comparison.column, kind), comparison.op);
    if (!test.column_.Parse(comparison.value, test.value_).ok() ||
        (comparison.orders() && test.value_.empty()))
      return BadInput(Quoted(comparison.value), " is not a number");
    return test;
  }

  // Numbers are in the order of their terms.
  bool Holds(std::span<const Term> event) const {
    const std::span cell = column_.In(event);
    if (op_ == "==" || op_ == "!=") return Matches(cell) == (op_ == "==");
    if (cell.empty()) return false;
    if (cell[0] == value_[0]) return op_.ends_with('=');
    return (cell[0] < value_[0]) == op_.starts_with('<');
  }

 private:
  CellTest(FeatureColumn column, std::string_view op) : column_(std::move(column)), op_(op) {}

  // A cell of tags or of text matches if it has all those of the value.
  bool Matches(std::span<const Term> cell) const {
    const auto is_in_cell = [&](Term term) { return std::ranges::count(cell, term) > 0; };
    return value_.empty() ? cell.empty() : std::ranges::all_of(value_, is_in_cell);
  }

  FeatureColumn column_;
  std::string_view op_;
  std::vector<Term> value_;
};

// An event that passes all of its tests has the label of this bit.
struct TestGroup {
  uint64_t bit = 0;
  std::vector<CellTest> tests;
};

}  // namespace

absl::StatusOr<LogSource> WithLabelColumns(LogSource source, const LabelConditions& conditions) {
  FeatureKinds needed;
  for (const auto& [label, text] : conditions) {
    REEL_ASSIGN_OR_RETURN(const Condition condition, ParseCondition(label, text));
    for (const std::vector<Comparison>& group : condition) {
      for (const Comparison& comparison : group) {
        FeatureKind& kind = needed[comparison.column];
        if (comparison.orders()) kind = FeatureKind::kNumber;
        source.wanted_by.emplace(comparison.column, KeyOfLabel(label));
      }
    }
  }
  source.features.merge(needed);
  return source;
}

absl::StatusOr<LabelTest> TestFor(const LabelConditions& conditions, const FeatureKinds& kinds) {
  if (conditions.size() > kMostLabels)
    return BadInput("there can be at most ", kMostLabels, " labels");
  std::vector<TestGroup> groups;
  for (uint64_t bit = 1; const auto& [label, text] : conditions) {
    REEL_ASSIGN_OR_RETURN(const Condition condition, ParseCondition(label, text));
    for (const std::vector<Comparison>& comparisons : condition) {
      groups.push_back({bit});
      for (const Comparison& comparison : comparisons) {
        REEL_ASSIGN_OR_RETURN(CellTest test,
                              internal::At(KeyOfLabel(label), CellTest::Of(comparison, kinds)));
        groups.back().tests.push_back(std::move(test));
      }
    }
    bit <<= 1;
  }
  return [groups = std::move(groups)](std::span<const Term> event) {
    uint64_t bits = 0;
    for (const auto& [bit, tests] : groups) {
      if (std::ranges::all_of(tests, [&](const CellTest& test) { return test.Holds(event); }))
        bits |= bit;
    }
    return bits;
  };
}

absl::StatusOr<Labels> Labels::Of(const Log& log, const LabelConditions& conditions) {
  Labels labels;
  if (conditions.empty()) return labels;
  const EventFeatures none = {.details = TermLists::ForDetails()};
  const EventFeatures& features = log.arrays().features != nullptr ? *log.arrays().features : none;
  REEL_ASSIGN_OR_RETURN(const LabelTest test, TestFor(conditions, features.kinds));
  std::vector<uint64_t> bits(features.details.size());
  for (int64_t details = 0; details < features.details.size(); ++details)
    bits[details] = test(features.details[details]);
  labels.size_ = std::ssize(conditions);
  labels.bits_ = SharedArray<uint64_t>::Of(std::move(bits));
  return labels;
}

}  // namespace reel
