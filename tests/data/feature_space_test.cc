#include "reel/data/feature_space.h"

#include <absl/strings/str_cat.h>

#include "reel/data/feature_packer.h"
#include "reel/data/feature_table.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

using ::testing::FloatNear;

// Of one column, "x". Training meets all rows but the last `unused`.
FeatureSpace SpaceOf(FeatureKind kind, const std::vector<std::string>& cells, size_t unused = 0,
                     const FeatureSpace& earlier = {}) {
  const FeatureKinds kinds = {{"x", kind}};
  TermLists rows;
  for (const std::string& cell : cells) rows.Add(Must(TermsOf(ColumnsOf(kinds), {{"x", cell}})));
  std::vector<int64_t> uses(cells.size() - unused, 1);
  uses.resize(cells.size());
  return FeatureSpace::Fit({kinds, rows, uses, /*of_items=*/true}, earlier);
}

Features Packed(const FeatureSpace& space, const std::string& cell) {
  FeaturePacker packer(space);
  packer.Add(Must(space.Parse({{"x", cell}})));
  return std::move(packer).Pack(1);
}

std::map<int32_t, float> TokensOf(const FeatureSpace& space, const std::string& cell) {
  const Features features = Packed(space, cell);
  std::map<int32_t, float> tokens;
  for (size_t i = 0; const int32_t token : features.tokens.ToVector<int32_t>())
    tokens[token] += features.weights.ToVector<float>()[i++];
  std::erase_if(tokens, [](const auto& entry) { return entry.second == 0; });
  return tokens;
}

TEST(TermsTest, AnAmountMayHaveSymbolsAndMarksButIsNoList) {
  for (const char* cell : {"1299.5", "1,299.50", "1.299,5", "1 299,50 €", "$1'299.5", "1.2995e3"})
    EXPECT_EQ(ParseAmount(cell), 1299.5) << cell;
  EXPECT_EQ(ParseAmount("1,299"), 1299);
  EXPECT_EQ(ParseAmount("0,125"), 0.125);
  EXPECT_EQ(ParseAmount("($5)"), -5);
  for (const char* cell : {"0 0.1 1", "1,2,300", "1 2", "12 kg", "$", "1e39", "nan"})
    EXPECT_EQ(ParseAmount(cell), std::nullopt) << cell;
}

TEST(FeatureSpaceTest, AValueThatIsUnseenOrRareCountsAsAnEmptyCell) {
  const FeatureSpace space =
      SpaceOf(FeatureKind::kCategory, {"a", "A", "b", "c", "c", "d", "d"}, 3);
  EXPECT_EQ(space.tokens(), 3);  // a, c and the blank
  for (const char* cell : {"b", "d", "never seen"})
    EXPECT_EQ(TokensOf(space, cell), TokensOf(space, "")) << cell;
  EXPECT_NE(TokensOf(space, "c"), TokensOf(space, ""));
}

TEST(FeatureSpaceTest, WordsShareAWeightAndNeedNoSpacesInChinese) {
  const FeatureSpace space = SpaceOf(FeatureKind::kText, {"Green ЧАЙ 绿茶", "green чай, 绿 茶"});
  const std::map<int32_t, float> tokens = TokensOf(space, "茶绿 Чай GREEN unheard");
  EXPECT_EQ(tokens.size(), 4);
  EXPECT_THAT(tokens, Each(::testing::Pair(::testing::_, 0.5)));
}

TEST(FeatureSpaceTest, ANumberIsSharedBetweenTheNearestQuantiles) {
  using Tokens = std::map<int32_t, float>;
  const FeatureSpace space = SpaceOf(FeatureKind::kNumber, {"-2", "0", "8", "1e9"}, 1);
  EXPECT_EQ(TokensOf(space, "-1"), (Tokens{{1, 0.5}, {2, 0.5}}));
  EXPECT_EQ(TokensOf(space, "6"), (Tokens{{2, 0.25}, {3, 0.75}}));
  EXPECT_EQ(TokensOf(space, "-0"), (Tokens{{2, 1}}));
  EXPECT_EQ(TokensOf(space, "-1e30"), (Tokens{{1, 1}}));
  EXPECT_EQ(TokensOf(space, "1e30"), (Tokens{{3, 1}}));

  std::vector<std::string> skewed(5000);
  for (size_t i = 0; i < skewed.size(); ++i) skewed[i] = absl::StrCat(i * i * i);
  EXPECT_EQ(SpaceOf(FeatureKind::kNumber, skewed).tokens(), 33);
}

TEST(FeatureSpaceTest, AVectorIsCentredAndScaled) {
  const FeatureSpace space = SpaceOf(FeatureKind::kVector, {"13 24 5", "7 16 5", ""});
  EXPECT_THAT(Packed(space, "13,24,5").vectors.ToVector<float>(),
              ElementsAre(FloatNear(0.6, 1e-6), FloatNear(0.8, 1e-6), 0, 0));
  EXPECT_THAT(Packed(space, "").vectors.ToVector<float>(), Each(0));
  EXPECT_THAT(Outcome(space.Parse({{"x", "1 2"}})), HasSubstr("a shorter vector than the model"));
}

TEST(FeatureSpaceTest, AHugeVocabularyKeepsItsCommonestValues) {
  std::vector<std::string> cells(2 * (FeatureSpace::kMostTokens / 200 + 10));
  for (size_t row = 0; row < cells.size(); ++row) {
    for (size_t word = 0; word < 200; ++word)
      absl::StrAppend(&cells[row], row / 2 * 200 + word, "|");
    cells[row] += "common";
  }
  const FeatureSpace space = SpaceOf(FeatureKind::kTags, cells);
  EXPECT_EQ(space.tokens(), FeatureSpace::kMostTokens + 1);
  EXPECT_EQ(space.width(), 64);
  EXPECT_NE(TokensOf(space, "common"), TokensOf(space, ""));
}

TEST(FeatureSpaceTest, ItKeepsWhatAnEarlierOneKnew) {
  const FeatureSpace words = SpaceOf(FeatureKind::kTags, {"a", "a"});
  EXPECT_EQ(SpaceOf(FeatureKind::kTags, {"b", "b"}, 0, words).tokens(), 3);
  const FeatureSpace numbers = SpaceOf(FeatureKind::kNumber, {"1", "2"});
  EXPECT_EQ(SpaceOf(FeatureKind::kNumber, {"5", "6", "7"}, 0, numbers).parts().terms,
            numbers.parts().terms);
}

TEST(FeatureTableTest, ANewerTableAddsRowsAndReplacesThem) {
  const auto table = [](const std::map<std::string, std::string>& brands) {
    FeatureTableBuilder builder({{"brand", FeatureKind::kCategory}});
    for (const auto& [id, brand] : brands)
      EXPECT_EQ(Outcome(builder.Add(id, {{"brand", brand}, {"other", "1"}})), "OK");
    EXPECT_THAT(Outcome(builder.Add("z", {{"Brand", "x"}})),
                HasSubstr("no feature \"Brand\", only \"brand\""));
    return Must(builder.Build());
  };
  const FeatureTable updated =
      table({{"a", "x"}, {"c", "x"}}).UpdatedBy(table({{"b", "y"}, {"c", "z"}}));
  const FeatureTable expected = table({{"a", "x"}, {"b", "y"}, {"c", "z"}});
  EXPECT_EQ(updated.ids(), expected.ids());
  EXPECT_EQ(updated.rows().terms, expected.rows().terms);
}

}  // namespace
}  // namespace reel
