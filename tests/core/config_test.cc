#include "reel/core/config.h"

#include "reel/core/internal/status.h"
#include "reel/core/random.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

struct SampleConfig {
  int64_t width = 4;
  double rate = 0.1;
  Toggle mask = Toggle::kAuto;
  std::string name;
  std::vector<int64_t> sizes = {1, 2};

  void Declare(Keys keys) {
    keys.Add("name", name, "A name.");
    Keys layer = keys.Section("model").Section("layer");
    layer.Add("width", width, {1, 8}, "A width.");
    layer.Add("rate", rate, {0, 1}, "A rate.");
    keys.Add("mask", mask, "A switch.");
    keys.Add("sizes", sizes, {1}, "Some sizes.");
    layer.Check("width", [this] { return width != 7; }, "it must be luckier");
  }
  bool operator==(const SampleConfig&) const = default;
};

std::string Read(const std::string& yaml, SampleConfig& sample) {
  ConfigSchema schema(sample);
  const absl::Status status = schema.ReadYaml(yaml, "c.yaml");
  return Outcome(status.ok() ? schema.Validate() : status);
}

std::string Read(const std::string& yaml) {
  SampleConfig sample;
  return Read(yaml, sample);
}

struct MapConfig {
  std::map<std::string, double> weights;
  std::map<std::string, Toggle> switches;

  void Declare(Keys keys) {
    keys.Add("weights", weights, {0, 9}, "");
    keys.ChooseEach("switches", switches, {"auto", "on", "off"}, "");
  }
  bool operator==(const MapConfig&) const = default;
};

TEST(ConfigTest, AMapTakesAnyNamesAndReadsWhatItWrote) {
  MapConfig config = Must(
      WithOverrides(MapConfig(), {"weights=a:1,add to cart:0.5", "weights.b.c=1e-5", "weights.a=2",
                                  "switches={'x, \"y\": z': on, 17: OFF, 'null': auto}"}));
  EXPECT_EQ(
      config,
      (MapConfig{{{"a", 2}, {"add to cart", 0.5}, {"b.c", 1e-5}},
                 {{"x, \"y\": z", Toggle::kOn}, {"17", Toggle::kOff}, {"null", Toggle::kAuto}}}));
  MapConfig again;
  ASSERT_EQ(Outcome(ConfigSchema(again).ReadYaml(ConfigSchema(config).ToYaml(), "")), "OK");
  EXPECT_EQ(again, config);
  const std::string switches = "switches=" + ConfigSchema(config).Values().at("switches");
  EXPECT_EQ(Must(WithOverrides(again, {"weights=", switches})),
            (MapConfig{.switches = config.switches}));

  EXPECT_THAT(Outcome(WithOverrides(config, {"switches.a=maybe"})),
              HasSubstr("switches must be a map from names to auto, on or off"));
  for (const char* yaml : {"weights: [a, b]", "weights: {a: 10}", "weights: {a: [1]}", "weights: a",
                           "weights.a: {b: 1}", "weights.a: []"})
    EXPECT_THAT(Outcome(ConfigSchema(again).ReadYaml(yaml, "c")),
                HasSubstr("c:1: weights must be a map"))
        << yaml;
}

TEST(ConfigTest, ReadsNestedFlowAndDottedKeys) {
  SampleConfig sample;
  EXPECT_EQ(
      Read("model:\n  layer: {width: 2}\nmodel.layer.rate: 2e-3\nmask: True\nsizes: 9\n", sample),
      "OK");
  EXPECT_EQ(sample, (SampleConfig{2, 2e-3, Toggle::kOn, "", {9}}));
  EXPECT_EQ(Read("# old line ends\rname: a\r", sample), "OK");
  EXPECT_EQ(sample.name, "a");
  EXPECT_EQ(Read("# nothing\n"), "OK");
  EXPECT_EQ(Read("model:\n"), "OK");
}

TEST(ConfigTest, ErrorsGiveTheLineAndTheCause) {
  EXPECT_EQ(Read("name: a\nmodel:\n  layer: {widht: 2}"),
            "c.yaml:3: unknown key \"model.layer.widht\"; did you mean model.layer.width?");
  EXPECT_EQ(Read("rate: 1"), "c.yaml:1: unknown key \"rate\"; did you mean model.layer.rate?");
  EXPECT_EQ(Read("modle:\n  layer: {}"), "c.yaml:1: unknown key \"modle\"; did you mean model?");
  EXPECT_EQ(Read("name: a\n\nname: b"), "c.yaml:3: name was already set on line 1");
  EXPECT_EQ(Read("model.layer.width: 2.5"),
            "c.yaml:1: model.layer.width must be an integer from 1 to 8, got \"2.5\"");
  EXPECT_EQ(Read("model.layer.rate: nan"),
            "c.yaml:1: model.layer.rate must be a number from 0 to 1, got \"nan\"");
  EXPECT_EQ(Read("mask: maybe"), "c.yaml:1: mask must be auto, true or false, got \"maybe\"");
  EXPECT_EQ(Read("name: [a]"), "c.yaml:1: name must be text");
  EXPECT_EQ(Read("sizes: [1, 0]"),
            "c.yaml:1: sizes must be a list of integers from 1 up, got \"1, 0\"");
  EXPECT_EQ(Read("model: 3"),
            "c.yaml:1: model is a section; set a key in it, such as model.layer.width");
  EXPECT_EQ(Read("\nmodel.layer.width: 7"),
            "c.yaml:2: model.layer.width is \"7\", but it must be luckier");
  EXPECT_THAT(Read("name: a\n---\nname: b"), HasSubstr("one YAML document"));
  EXPECT_THAT(Read("name: a\nsizes: [1"), HasSubstr("not valid YAML"));
  EXPECT_THAT(Read("name: a\nmodel:\n\tlayer: {}"), HasSubstr("indent with spaces"));
  EXPECT_THAT(Read("- a"), HasSubstr("expected lines of `key: value`"));
  EXPECT_THAT(Read(","), HasSubstr("c.yaml:1: not valid YAML"));
}

TEST(ConfigTest, RefusesWhatExceedsItsLimits) {
  EXPECT_THAT(Read("sizes: " + std::string(100'000, '[')),
              HasSubstr("nested deeper than the limit of 16"));
  EXPECT_THAT(Read(std::string((64 << 20) + 1, '#')), HasSubstr("larger than the limit"));
  EXPECT_THAT(Read(std::string((1 << 20) + 1, '[')), HasSubstr("larger than the limit"));
}

TEST(ConfigTest, RefusesAliasesThatStandForTooMuch) {
  std::string repeats = "name: &a " + std::string(100'000, 'x') + "\nsizes: [";
  for (int i = 0; i < 1000; ++i) repeats += "*a, ";
  std::string doubles = "a: &a {}\n";
  for (char name = 'b'; name <= 'z'; ++name) {
    const char before = static_cast<char>(name - 1);
    doubles += internal::Text(name, ": &", name, " {<<: [*", before, ", *", before, "]}\n");
  }
  for (const std::string& yaml : {repeats + "]", doubles, std::string("model: &a {<<: *a}")})
    EXPECT_THAT(Read(yaml), HasSubstr("alias is too large, or holds itself"));
}

TEST(ConfigTest, MergedKeysYieldToEarlierOnesAndToTheMapsOwn) {
  SampleConfig sample;
  EXPECT_EQ(
      Read("<<: {name: a}\nmodel.layer: {<<: [{width: 1, rate: 1}, {rate: 0}], width: 2}", sample),
      "OK");
  EXPECT_EQ(sample, (SampleConfig{2, 1, Toggle::kAuto, "a"}));
  EXPECT_EQ(Read("<<: 3"), "c.yaml:1: << takes lines of `key: value`, or a list of such");
  EXPECT_THAT(Read("name: a\n<<:\n  nmae: b"), HasSubstr("c.yaml:3: unknown key"));
}

TEST(ConfigTest, PathsAreOneOrAListAndANumberMayBeNone) {
  SampleConfig sample;
  std::vector<std::string> paths;
  std::optional<double> least;
  ConfigSchema schema(sample);
  schema.keys().AddPaths("path", paths, "");
  schema.keys().Add("least", least, "");
  EXPECT_EQ(Outcome(schema.ReadYaml("path: [a, b]\nleast: -1.5", "c.yaml")), "OK");
  EXPECT_EQ(schema.Values()["path"], "[a, b]");
  EXPECT_EQ(least, -1.5);
  EXPECT_EQ(Outcome(schema.Override("path=[2024] a, b.csv")), "OK");
  EXPECT_THAT(paths, ElementsAre("[2024] a, b.csv"));
  EXPECT_EQ(Outcome(schema.Override("least=none")), "OK");
  EXPECT_EQ(least, std::nullopt);
}

TEST(ConfigTest, OverridesTakeTheirTextAsItIs) {
  SampleConfig sample;
  ConfigSchema schema(sample);
  for (const char* assignment : {"name=a: b=#c", "sizes=[3, 4]", "model.layer.width=8"}) {
    EXPECT_EQ(Outcome(schema.Override(assignment)), "OK");
  }
  EXPECT_EQ(sample, (SampleConfig{8, 0.1, Toggle::kAuto, "a: b=#c", {3, 4}}));
  EXPECT_EQ(Outcome(schema.Override("name")), "command line: expected key=value, got \"name\"");
}

TEST(ConfigTest, ValidatesFieldsThatWereSetInCode) {
  SampleConfig sample = {.width = 9};
  EXPECT_EQ(Read("", sample), "model.layer.width must be an integer from 1 to 8, got \"9\"");
}

TEST(ConfigTest, ItsYamlRestoresEveryValue) {
  for (const char* name : {"", "null", "~", "a: b", " #x ", "007", "line\nbreak", "[é]"}) {
    SampleConfig written = {3, 0.1 + 0.2, Toggle::kOff, name, {}};
    SampleConfig read;
    EXPECT_EQ(Read(ConfigSchema(written).ToYaml(), read), "OK");
    EXPECT_EQ(read, written) << name;
  }
}

struct Texts {
  std::string one;
  std::vector<std::string> many;

  void Declare(Keys keys) {
    keys.Add("one", one, "");
    keys.Section("a").Add("many", many, "");
  }
  bool operator==(const Texts&) const = default;
};

TEST(ConfigTest, AnyTextComesBackFromItsYamlAndFromItsValues) {
  const std::vector<std::string> pieces = {
      "a",    "1",    " ",      ",",      "\"",     "'",      "\\",     "#",          ": ",  "- ",
      "[",    "]",    "&",      "*",      "<<",     "null",   "\n",     "\r",         "\t",  {'\0'},
      "\x04", "\x7f", "\u0085", "\u00a0", "\u2028", "\ufeff", "\uffff", "\U0001f600", "\xe9"};
  Random random(1);
  const auto text = [&](int64_t kinds) {
    std::string made;
    for (int64_t count = random.Below(5); count > 0; --count) made += pieces[random.Below(kinds)];
    return made;
  };
  for (int trial = 0; trial < 400; ++trial) {
    // A list on the command line takes only UTF-8 in quotes.
    const bool is_utf8 = trial % 2 == 0;
    const int64_t kinds = std::ssize(pieces) - (is_utf8 ? 1 : 0);
    Texts written = {text(kinds), std::vector<std::string>(random.Below(40))};
    for (std::string& word : written.many) word = text(kinds);
    Texts read;
    ASSERT_EQ(Outcome(ConfigSchema(read).ReadYaml(ConfigSchema(written).ToYaml(), "")), "OK");
    ASSERT_EQ(read, written) << ConfigSchema(written).ToYaml();
    if (!is_utf8) continue;
    read = {};
    for (const auto& [key, value] : ConfigSchema(written).Values())
      ASSERT_EQ(Outcome(ConfigSchema(read).Override(internal::Text(key, "=", value))), "OK");
    ASSERT_EQ(read.many, written.many);
  }
}

TEST(ConfigTest, ItsYamlMeansTheSameInVersionOnePointOne) {
  SampleConfig sample = {.rate = 1e-5};
  EXPECT_THAT(ConfigSchema(sample).ToYaml(),
              AllOf(HasSubstr("rate: 1.0e-05\n"), HasSubstr("width: 4\n")));
  for (const char* name :
       {"no", "On", "y", "NULL", "~", "1:30", "2024-01-01", "007", "1e3", ".inf", "=", "<<"}) {
    sample.name = name;
    EXPECT_THAT(ConfigSchema(sample).ToYaml(), HasSubstr("name: \"" + sample.name + "\"\n"));
  }
}

TEST(ConfigTest, AListOnTheCommandLineMayQuoteItsWords) {
  Texts texts;
  EXPECT_EQ(Outcome(ConfigSchema(texts).Override(
                R"(a.many=[#N/A, \N,, "a, \"b\"", 'it''s, so', 5", "open, c])")),
            "OK");
  EXPECT_THAT(texts.many, ElementsAre("#N/A", "\\N", "a, \"b\"", "it's, so", "5\"", "\"open", "c"));
}

}  // namespace
}  // namespace reel
