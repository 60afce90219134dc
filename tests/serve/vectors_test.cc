#include <cmath>
#include <numeric>

#include "reel/tests/serve/models.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

double Dot(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// With plain products, with cosines, and with a prior.
std::vector<ModelConfig> EachKindOfScore() {
  return {{.dim = 8, .blocks = 1, .cosine = 0},
          {.dim = 8, .blocks = 1, .time_anchor = TimeAnchor::kRequest},
          {.dim = 8, .blocks = 1, .repeats = Toggle::kOn, .prior = 0.5}};
}

REEL_TEST_ON_EACH_DEVICE(VectorsTest);

TEST_P(VectorsTest, MultiplyToTheScoreOfEveryItemThatIsNoRepeat) {
  const Request request = {.history = {"3", "x", "7"}, .times = {10, 20, 500}, .time = 9000};
  for (const ModelConfig& config : EachKindOfScore()) {
    const Model model = Must(Model::From(RandomModel(config), {.device = GetParam()}));
    StreamPool pool(model, {.slots = 1});
    const Stream stream = Must(pool.Open());
    for (size_t i = 0; i < 3; ++i) pool.Append(stream, request.history[i], request.times[i]);
    for (const Vector& user :
         {Must(model.UserVector(request)), Must(pool.UserVector({stream, request.time}))}) {
      for (const auto& [id, score] : model.Answer(request, kAll).items) {
        if (config.has_repeats() && std::ranges::count(request.history, id) > 0) continue;
        EXPECT_NEAR(Dot(user, Must(model.ItemVector(id))), score, 2e-4) << id;
      }
    }
  }
}

// `vector` less `amount(i)` in each place, and then at unit length.
Vector UnitWithout(Vector vector, const std::function<double(size_t)>& amount) {
  for (size_t i = 0; i < vector.size(); ++i) vector[i] -= static_cast<float>(amount(i));
  const auto length = static_cast<float>(std::sqrt(Dot(vector, vector)));
  for (float& value : vector) value /= length;
  return vector;
}

TEST_P(VectorsTest, SimilarItemsGoByTheCentredCosineAndTheirEvents) {
  for (const ModelConfig& config : EachKindOfScore()) {
    StoredModel stored = RandomModel(config);
    std::iota(stored.item_counts.begin(), stored.item_counts.end(), 1);
    const Model model = Must(Model::From(stored, {.device = GetParam()}));
    std::vector<Vector> units;
    for (int32_t item = 0; item < 30; ++item) {
      const Vector own = Must(model.ItemVector(model.items()[item]));
      const double prior = config.prior > 0 ? std::reduce(own.begin(), own.end()) / 8 : 0;
      units.push_back(UnitWithout(own, [&](size_t) { return prior; }));
    }
    const auto direction = [&](const std::string& id) {
      return UnitWithout(units[Must(model.IndexOf(id))], [&](size_t i) {
        return SumOver(30, [&](int64_t item) { return units[item][i]; }) / 30;
      });
    };
    const Recommendation all = Must(model.Similar("5", kAll));
    ASSERT_EQ(all.items.size(), 29);
    EXPECT_TRUE(std::ranges::is_sorted(all.items, std::greater(), &Recommendation::Item::score));
    for (const auto& [id, score] : all.items) {
      const double events = Must(model.IndexOf(id)) + 1;
      EXPECT_NE(id, "5");
      EXPECT_NEAR(score, Dot(direction("5"), direction(id)) * events / (events + 5), 1e-4);
    }

    const std::vector<std::string> ids = all.Ids();
    const auto among = [&](const ItemLists& lists) {
      return Must(model.Similar("5", 2, {model.items(), lists})).Ids();
    };
    EXPECT_THAT(among({.deny = {ids[0], "5"}}), ElementsAre(ids[1], ids[2]));
    EXPECT_THAT(among({.allow = {{"5", ids[9]}}}), ElementsAre(ids[9]));
    // So many denials in all become one list.
    const std::vector<int32_t> many(40, Must(model.IndexOf("5")));
    EXPECT_THAT(model.SimilarEach(many, 1, {model.items(), {.deny = {ids[0]}}}).back().Ids(),
                ElementsAre(ids[1]));
  }
}

TEST(NoVectorTest, IsNotFound) {
  const Model model = Must(Model::From(RandomModel({.dim = 8, .blocks = 1})));
  EXPECT_TRUE(absl::IsNotFound(model.ItemVector("x").status()));
  EXPECT_TRUE(absl::IsNotFound(model.Similar("x", 3).status()));
  EXPECT_TRUE(absl::IsNotFound(model.UserVector({{"x"}}).status()));
  const std::vector<int32_t> items = {-1, 4};
  const auto vectors = model.UserVectors(std::vector<History>{{}, {items}});
  EXPECT_THAT(vectors, ElementsAre(IsEmpty(), ::testing::SizeIs(8)));
  EXPECT_THAT([&] { model.ItemVectors(items); }, Fails("an unknown item has no vector"));
}

}  // namespace
}  // namespace reel
