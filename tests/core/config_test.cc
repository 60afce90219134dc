#include "reel/core/config.h"

#include "reel/tests/support.h"

namespace reel {
namespace {

struct Sample {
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
  bool operator==(const Sample&) const = default;
};

std::string Read(const std::string& yaml, Sample& sample) {
  ConfigSchema schema(sample);
  const absl::Status status = schema.ReadYaml(yaml, "c.yaml");
  return Outcome(status.ok() ? schema.Validate() : status);
}

std::string Read(const std::string& yaml) {
  Sample sample;
  return Read(yaml, sample);
}

TEST(ConfigTest, ReadsNestedFlowAndDottedKeys) {
  Sample sample;
  EXPECT_EQ(
      Read("model:\n  layer: {width: 2}\nmodel.layer.rate: 2e-3\nmask: True\nsizes: 9\n", sample),
      "OK");
  EXPECT_EQ(sample, (Sample{2, 2e-3, Toggle::kOn, "", {9}}));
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
  EXPECT_THAT(Read(std::string((1 << 20) + 1, '#')), HasSubstr("larger than the limit"));
}

TEST(ConfigTest, PathsAreOneOrAListAndANumberMayBeNone) {
  Sample sample;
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
  Sample sample;
  ConfigSchema schema(sample);
  for (const char* assignment : {"name=a: b=#c", "sizes=[3, 4]", "model.layer.width=8"}) {
    EXPECT_EQ(Outcome(schema.Override(assignment)), "OK");
  }
  EXPECT_EQ(sample, (Sample{8, 0.1, Toggle::kAuto, "a: b=#c", {3, 4}}));
  EXPECT_EQ(Outcome(schema.Override("name")), "command line: expected key=value, got \"name\"");
}

TEST(ConfigTest, ValidatesFieldsThatWereSetInCode) {
  Sample sample = {.width = 9};
  EXPECT_EQ(Read("", sample), "model.layer.width must be an integer from 1 to 8, got \"9\"");
}

TEST(ConfigTest, ItsYamlRestoresEveryValue) {
  for (const char* name : {"", "null", "~", "a: b", " #x ", "007", "line\nbreak", "[é]"}) {
    Sample written = {3, 0.1 + 0.2, Toggle::kOff, name, {}};
    Sample read;
    EXPECT_EQ(Read(ConfigSchema(written).ToYaml(), read), "OK");
    EXPECT_EQ(read, written) << name;
  }
}

}  // namespace
}  // namespace reel
