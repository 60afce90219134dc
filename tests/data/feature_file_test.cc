#include "reel/data/read/feature_file.h"

#include <absl/strings/str_cat.h>

#include "reel/core/internal/bytes.h"
#include "reel/core/safetensors.h"
#include "reel/tests/data/logs.h"

namespace reel {
namespace {

using ::testing::Pair;
using enum FeatureKind;

class FeatureFileTest : public ::testing::Test {
 protected:
  absl::StatusOr<FeatureTable> TableIn(const std::string& contents, TableSource source = {}) const {
    source.path = directory.Write("items", contents);
    return ReadTable(source, TableAbout::kItems);
  }
  std::vector<Term> TermsIn(const std::string& contents, const TableSource& source = {}) const {
    return Must(TableIn(contents, source)).rows().terms;
  }
  std::string FaultIn(const std::string& contents, const TableSource& source = {}) const {
    return directory.Relative(Outcome(TableIn(contents, source)));
  }

  // Of 60 products, of which the log has two.
  TableReading ToTrainOn(const std::string& header, const std::function<std::string(int)>& cells) {
    std::string contents = header + "\n";
    for (int row = 0; row < 60; ++row)
      absl::StrAppend(&contents, row < 2 ? std::string(1, "ab"[row]) : absl::StrCat("p", row), ",",
                      cells(row), "\n");
    LogReading reading;
    Must(WithTables(LogOf({"abab"}), {directory.Write("items", contents)}, {}, reading));
    return reading.tables.front();
  }

  std::string Npy(const std::string& header, const std::vector<float>& values) const {
    std::string bytes = "\x93NUMPY" + internal::BytesOf(uint16_t{1}) +
                        internal::BytesOf(static_cast<uint16_t>(header.size())) + header;
    for (const float value : values) bytes += internal::BytesOf(value);
    return directory.Write("v.npy", bytes);
  }

  ScratchDirectory directory;
};

TEST_F(FeatureFileTest, WorksOutEachKind) {
  const TableReading reading =
      ToTrainOn("sku,maker,aisles,blurb,eur,listed,embedding,shelf_id,grade,band", [](int row) {
        return absl::StrCat("Maker ", row % 5, ",a", row % 3, "|b", row % 4, ",Fine tea no ", row,
                            " kind", row % 6, ",\"", row, ",5\",2024-01-", 10 + row % 20,
                            ",\"[0.5, ", row, "]\",", 7000 + row / 2, ",", row % 3, ",\"(", row % 3,
                            ",1", row % 3, "]\"");
      });
  EXPECT_THAT(
      reading.kinds,
      ElementsAre(Pair("aisles", kTags), Pair("band", kCategory), Pair("blurb", kText),
                  Pair("embedding", kVector), Pair("eur", kNumber), Pair("grade", kCategory),
                  Pair("listed", kNumber), Pair("maker", kCategory), Pair("shelf_id", kCategory)));
  EXPECT_THAT(reading.Describe(), HasSubstr("60 items by \"sku\", of which 58 are not in the log"));
}

TEST_F(FeatureFileTest, LeavesOutColumnsThatOnlyRestateTheIdOrSayNothing) {
  const TableReading reading = ToTrainOn("sku,url,legacy,title,currency,note,,kind", [](int row) {
    return absl::StrCat("https://shop.example/", row, ",", 977 * row, ",Product ", row, ",EUR,,",
                        row, ",k", row % 2);
  });
  EXPECT_THAT(reading.kinds, ElementsAre(Pair("kind", kCategory)));
  EXPECT_THAT(reading.unused,
              ::testing::UnorderedElementsAre(
                  Pair("url", HasSubstr("restates")), Pair("legacy", HasSubstr("restates")),
                  Pair("title", HasSubstr("restates")), Pair("currency", HasSubstr("the same")),
                  Pair("note", HasSubstr("empty")), Pair("7", HasSubstr("no name"))));
}

TEST_F(FeatureFileTest, ManyFormsGiveTheSameTerms) {
  const TableSource source = {
      .features = {{"tags", kTags}, {"price", kNumber}, {"size", kCategory}, {"title", kText}}};
  const std::vector<Term> expected =
      TermsIn("id,tags,price,size,title\n1,red|big,1299.5,9,Thé vert\n2,,2.5,,\n", source);
  EXPECT_EQ(expected.size(), 7);
  for (
      const std::string& contents : std::vector<std::string>{
          "Title;ID;Tags;Price;Size\nN/A;2;null;2,5;NaN\nTHÉ, VERT!;1.0;Red, Big;1.299,50 "
          "€;9.0\n;;;;\n",
          "id,tags,price,size,title\n1,\"['red', 'big']\",\"$1,299.50\",9,the\u0301  vert "
          "thé\n2,[],2.5,-,\nTotal,,1302,,\n",
          Gzipped(
              R"({"id": 1, "tags": ["red", "big"], "price": 1299.5, "size": 9, "title": "Thé vert"})"
              "\n"
              R"({"id": 2, "price": 2.5, "size": null})")})
    EXPECT_EQ(TermsIn(contents, source), expected) << contents;
}

TEST_F(FeatureFileTest, APointGroupsThousandsBesideDecimalCommas) {
  EXPECT_EQ(TermsIn("id;price;stock\n1;2,5;1.200\n2;3;900\n"),
            TermsIn("id,price,stock\n1,2.5,1200\n2,3,900\n"));
}

TEST_F(FeatureFileTest, ADateMeansWhatItDoesInTheRestOfItsColumn) {
  const std::vector<Term> expected = TermsIn("id,day\n1,2024-02-01\n2,2024-03-25\n");
  EXPECT_EQ(TermsIn("id,day\n1,02/01/2024\n2,03/25/2024\n"), expected);
  EXPECT_EQ(TermsIn("id,day\n1,01.02.2024\n2,25.03.2024\n"), expected);
  EXPECT_THAT(FaultIn("id,day\n1,01/02/2024\n"),
              HasSubstr("items:2: \"day\" is \"01/02/2024\", which could be read in two ways"));
}

TEST_F(FeatureFileTest, NamesTheLineOfAFault) {
  EXPECT_EQ(FaultIn("id,kind\n7,a\n8,b\n7.0,a\n"),
            "items:4: the id \"7\" is there already, at items:2");
  EXPECT_THAT(FaultIn("id,price\n1,5\n2,free\n", {.features = {{"price", kNumber}}}),
              HasSubstr("items:3: \"price\" is \"free\", which is not a number"));
  EXPECT_THAT(FaultIn("id,price\n1,5\n2,inf\n", {.features = {{"price", kNumber}}}),
              HasSubstr("items:3: \"price\" is \"inf\", which is not a number"));
  EXPECT_THAT(FaultIn("id,v\n1,0.5 1\n2,1 2 3\n", {.features = {{"v", kVector}}}),
              HasSubstr("items:3: \"v\" has a longer vector"));
  EXPECT_THAT(FaultIn("id,kind\n1,a\n2,b,c\n"), HasSubstr("items:3: expected 2 fields"));
  EXPECT_THAT(FaultIn("id,kind\n1,a\n", {.features = {{"colour", kCategory}}}),
              HasSubstr("items:1: the feature \"colour\" must be one column of \"id\""));
  EXPECT_EQ(FaultIn("id,kind\n"), "items: the file holds no items");
}

TEST_F(FeatureFileTest, RefusesATableOfOtherIds) {
  LogReading reading;
  EXPECT_THAT(Outcome(WithTables(LogOf({"ab"}), {directory.Write("items", "id,kind\n1,x\n2,x\n")},
                                 {}, reading)),
              HasSubstr("has none of the log's items, such as \"a\""));
}

TEST_F(FeatureFileTest, VectorsComeFromACellOrFromAFile) {
  const TableSource only = {.features = {{"vectors", kVector}}};
  const std::vector<Term> expected = TermsIn("id,vectors\nb,\"[1, 2, 3]\"\na,4 5 0.25\n", only);
  const auto from = [&](const std::string& path) {
    TableSource source = only;
    source.vectors = path;
    return TableIn("id,kind\nb,x\na,y\n", source);
  };
  const std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }  \n";
  EXPECT_EQ(Must(from(Npy(header, {1, 2, 3, 4, 5, 0.25}))).rows().terms, expected);
  EXPECT_EQ(Must(from(Npy("{'descr': '<f4', 'fortran_order': True, 'shape': (2, 3)}",
                          {1, 4, 2, 5, 3, 0.25})))
                .rows()
                .terms,
            expected);
  const Tensor halves = Tensor::Of<float>({1, 2, 3, 4, 5, 0.25}).Reshape({2, 3}).To(DType::kBF16);
  ASSERT_EQ(Outcome(WriteSafetensors(directory.Path("v.safetensors"), {{{"x", halves}}})), "OK");
  EXPECT_EQ(Must(from(directory.Path("v.safetensors"))).rows().terms, expected);

  EXPECT_THAT(Outcome(from(Npy(header, {1, 2, 3, 4}))), HasSubstr("cut short"));
  EXPECT_THAT(Outcome(from(Npy(header, {1, 2, 3, 4, NAN, 6}))),
              HasSubstr("items:3: \"vectors\" has a number that is NaN"));
  EXPECT_THAT(Outcome(from(Npy("{'descr': '<f4', 'shape': (3, 1)}", {1, 2, 3}))),
              HasSubstr("it has 3 vectors, but"));
  EXPECT_THAT(Outcome(from(Npy("{'descr': '|O', 'shape': (2, 1)}", {1, 2}))),
              HasSubstr("expected a matrix of float16"));
  EXPECT_THAT(Outcome(from("")), HasSubstr("needs its file; set items.vectors"));
}

}  // namespace
}  // namespace reel
