#include "reel/tests/fuzz/targets.h"

#include <algorithm>
#include <array>
#include <bit>
#include <filesystem>
#include <fstream>
#include <sstream>

#include <sys/mman.h>
#include <unistd.h>

#include "reel/core/error.h"
#include "reel/core/internal/checksum.h"
#include "reel/core/internal/file.h"
#include "reel/core/internal/finite.h"
#include "reel/data/labels.h"
#include "reel/data/read/cache/cache_file.h"
#include "reel/data/read/feature_file.h"
#include "reel/data/read/item_file.h"
#include "reel/data/read/pairs_file.h"
#include "reel/data/read_log.h"
#include "reel/serve/model.h"
#include "reel/serve/streams/stream_events.h"
#include "reel/tests/fuzz/request_targets.h"
#include "reel/tests/paths.h"
#include "reel/train/checkpoint.h"
#include "reel/train/sweep/search_space.h"

namespace reel {
namespace {

using std::string_literals::operator""s;

// One of two files in memory, rewritten at each call.
std::string PathOf(std::string_view bytes, int which = 0) {
  static const std::array files = {memfd_create("first", MFD_CLOEXEC),
                                   memfd_create("second", MFD_CLOEXEC)};
  const std::string path = "/proc/self/fd/" + std::to_string(files.at(which));
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

bool Accepted(const absl::Status& status) {
  Require(status.ok() || (!status.message().empty() &&
                          status.message().find_first_of("\r\n") == absl::string_view::npos),
          "Fuzz", "an error must be one line: ", status.message());
  return status.ok();
}

void CheckHistories(const Log& log, int64_t k_core) {
  for (int32_t user = 0; user < log.users().size(); ++user) {
    const History history = log.history(user);
    const auto has_id = [&](int32_t item) { return !log.items()[item].empty(); };
    Require(history.size() >= std::max<int64_t>(k_core, 1) &&
                std::ranges::is_sorted(history.times) && !log.users()[user].empty() &&
                std::ranges::all_of(history.items, has_id),
            "Fuzz", "user ", user, " has a history that cannot be");
  }
  const Log all = log.WithIdleUsers();
  for (int32_t user = 0; user < all.users().size(); ++user) {
    for (const int32_t item : all.history(user).also_seen)
      Require(item >= -1 && item < all.items().size(), "Fuzz", "user ", user, " has seen no item");
  }
}

// The first byte chooses the keys.
bool RunLog(std::string_view bytes) {
  if (bytes.empty()) return false;
  const auto has = [keys = static_cast<unsigned char>(bytes[0])](int bit) {
    return ((keys >> bit) & 1) != 0;
  };
  // A form feed starts a second file.
  const size_t end = std::min(bytes.find('\f', 1), bytes.size());
  LogSource source = {.paths = {PathOf(bytes.substr(1, end - 1))},
                      .skip_malformed = has(0),
                      .shuffle_ties = has(4)};
  if (end < bytes.size()) source.paths.push_back(PathOf(bytes.substr(end + 1), 1));
  if (has(6) && !has(5) && !has(7)) source.encoding = has(0) ? "shift_jis" : "CP1258";
  if (has(1)) source.columns = {.user = "1", .item = "2", .time = "3", .order = has(3) ? "4" : ""};
  if (has(2)) source.filter.thinning = {2, true};
  if (has(3)) source.filter.min_rating = 3;
  if (has(4)) source.time_unit = TimeUnit::kSpreadsheetDays;
  if (has(5)) source.format = has(6) ? LogFormat::kTable : LogFormat::kJsonLines;
  if (has(2) && has(3)) source.features = {{"3", FeatureKind::kNumber}, {"2", FeatureKind::kText}};
  if (has(7)) source.header = has(6) ? Toggle::kOn : Toggle::kOff;
  LogReading reading;
  const absl::StatusOr<Log> log = ReadLog(source, reading);
  if (!Accepted(log.status())) return false;
  CheckHistories(*log, source.filter.thinning.k_core);
  LogSource ruled = reading.rules.Source();
  ruled.paths = source.paths;
  Accepted(ReadLog(ruled).status());
  return true;
}

std::vector<std::string> LogSeeds() {
  return {
      "\0Title\nuser_id,item_id,rating,timestamp\nu,\"a,\"\"b\"\"\n\",4,1700000000.5\nv,=\"007\",3,1.7e9\n"s,
      "\1sep=;\r\nsession;sku;date;time\r\n1;caf\xc3\xa9;13.01.2024;8:26 PM\r\n1;b;01.02.24;08:26:00\r\n"s,
      "\0"
      "1::2::5::978300760\n1::3::4::978300761\n"s,
      "\0{\"user\": {\"id\": 1}, \"item\": \"\\u00e9\", \"ts\": \"2024-01-31T20:26:00.5+01:00\", \"x\": [1, null]}\n"s,
      "\4u a b a\nv a b\n"s,
      "\0\xff\xfeu\0 \0a\0\n\0"s,
      "\2u\ta\tWed, 31 Jan 2024 20:26:00 GMT\nu\tb\t24-01-31\n"s,
      "\0user item date\nu a 45322.5\n"s,
      "\0user,item,time\nu,3,1700000002\nu,2.0,1700000001\nu,1,1700000001\nv,,9999-12-31\nu,0,1700000000\fuser,item,time\nu,2,1700000001\nu,3,1700000002\n"s,
      "\10user,items,rating,timestamps\nu,\"[1, 2]\",\"[5, 1]\",\"[1, 2]\"\n"s,
      "\0user\thistory\titem\nu\t1 2\t3\nu\t1\t2\n"s,
      "\0{\"session\": 1, \"x\": NaN, \"y\": \"\\ud800\", \"events\": [{\"aid\": 1, \"ts\": 2}, {\"ts\": 3}]}\n"s,
      "\0 user | app_id | year | month | day | step\n---+---\n u | a | 2024 | 1 | 2 | 3\n(1 row)\n"s,
      "\0\x1f\x8b\x08\0\0\0\0\0\0\x03\x2b\x55\x48\xe4\x02\0\xaa\x7a\xdb\xd9\x04\x00\x00\x00"s,
      "\0\x28\xb5\x2f\xfd\x20\x04\x21\0\0u a\n"s};
}

void CheckFeatures(const FeatureTable& table) {
  const std::vector<int64_t> uses(table.ids().size(), 1);
  const FeatureSpace space = FeatureSpace::Fit({table.kinds(), table.rows(), uses, true}, {});
  Require(FeatureSpace::From(space.parts()).ok(), "Fuzz", "a space must open what it stores");
  FeaturePacker packer(space);
  for (int32_t row = 0; row < table.ids().size(); ++row) packer.Add(table.rows()[row]);
  const Features features = std::move(packer).Pack(table.ids().size());
  for (const Tensor& floats : {features.weights, features.vectors})
    Require(!floats.defined() || internal::HasFiniteSquares(floats), "Fuzz",
            "features must be finite");
}

bool RunItems(std::string_view bytes) {
  const std::string path = PathOf(bytes);
  const KnownIds items = {Vocabulary({"1", "2", "jam"}), "code"};
  Accepted(ReadItemList(path, "auto", items, {Vocabulary({"u", "v"})}).status());
  for (const TableAbout what : {TableAbout::kItems, TableAbout::kUsers}) {
    const absl::StatusOr<FeatureTable> table = ReadTable({path}, what, items);
    if (Accepted(table.status())) CheckFeatures(*table);
  }
  Accepted(ReadPairs({path}, {Vocabulary({"u", "v"})}, items).status());
  Accepted(SplitIds("ids", std::string(bytes)).status());
  Accepted(WithLabelColumns({}, {{"label", std::string(bytes)}}).status());
  return Accepted(ReadTitles({path}, items).status());
}

std::vector<std::string> ItemSeeds() {
  return {"id,title\n1,\"a, b\"\n",
          "1::Toy::A|B\n2::Story::C\n",
          "{\"sku\": 1, \"name\": \"a\"}\n",
          "Sold out\nuser;items;note\nu;1|jam;x\nv;'2;y\n",
          "a >= 4 and 'b c' != \"x\" or d<1",
          "1,1991,Film, The\n2,1992,Other\n",
          "id;title;price;day\n1;a;1.299,50 €;13.01.2024\n2;b;;\n",
          "id;v;tags;title\n1;[0.5, 1e9];a|b;Thé 绿茶\n2;[1, 2];['a'];thé\n"};
}

bool RunConfigText(std::string_view bytes) {
  RunConfig config;
  ConfigSchema schema(config);
  Accepted(schema.Override(bytes));
  if (!Accepted(schema.ReadYaml(std::string(bytes), "config")) || !Accepted(schema.Validate()))
    return false;
  RunConfig again;
  const absl::Status reread = ConfigSchema(again).ReadYaml(schema.ToYaml(), "again");
  Require(reread.ok(), "Fuzz", "a config must read what it wrote: ", reread.message());
  return true;
}

std::vector<std::string> ConfigSeeds() {
  RunConfig defaults;
  return {ConfigSchema(defaults).ToYaml(),
          "data: {path: [a, 'b c'], filter: {min_rating: 4}}\nmodel: &m\n  dim: 8 # narrow\n"};
}

bool RunSweepText(std::string_view bytes) {
  // The base could be any file, so the last override leaves it out.
  return Accepted(ReadSearchSpace(PathOf(bytes), {"sweep.draws=2", "sweep.base="}).status());
}

std::vector<std::string> SweepSeeds() {
  return {
      "sweep:\n  variants: {a: {}, b: {model: {dim: 8}}}\n  grid: {model.branches: [[ffn], [conv, "
      "ffn]]}\n",
      "sweep:\n  random:\n    train.lr: &r {from: 1e-3, to: 1, scale: log}\n    model.ffn: [1, "
      "2]\n  seeds: [1]\n"};
}

std::string StoredBytes(const std::string& name) {
  std::ostringstream contents;
  contents << std::ifstream(SourceDirectory() + "/tests/stored/" + name, std::ios::binary).rdbuf();
  return contents.str();
}

// Without the checksum, which would turn every change away before the parsers behind it.
std::vector<std::string> StoredFiles(const char* name) {
  std::vector<std::string> files;
  for (const std::string folder : {"1/", "2/", "2/features/"}) {
    std::string& bytes = files.emplace_back(StoredBytes(folder + name));
    bytes.replace(bytes.find("checksum"), 1, "_");
  }
  return files;
}

bool RunModel(std::string_view bytes) {
  const absl::StatusOr<Model> model = Model::Load(PathOf(bytes), {.threads = 1});
  try {
    if (model.ok()) model->Recommend({std::string(model->items()[0])}, 3);
  } catch (const Error& error) {
    // Weights that are sound one by one may still overflow together.
    if (std::string_view(error.what()).find("not finite") == std::string_view::npos) throw;
  }
  return Accepted(model.status());
}

bool RunCheckpoint(std::string_view bytes) {
  return Accepted(ReadCheckpoint(PathOf(bytes)).status());
}

// It is given a checksum, likewise.
bool RunStream(std::string_view bytes) {
  const Vocabulary items({"item1", "item3", "item5"});
  const internal::WindowRule rule = {.max_len = 4, .slide = 1, .pace = {}, .keeps_habits = true};
  const auto events = internal::StreamEvents::Restore(
      std::string(bytes) + internal::Checksum().Add(bytes).ToString(), items, rule);
  Require(!events.ok() || internal::StreamEvents::Restore(events->Save(items), items, rule).ok(),
          "Fuzz", "a stream must restore what it saved");
  return Accepted(events.status());
}

std::vector<std::string> StreamSeeds() {
  std::vector seeds = {StoredBytes("1/stream.bin"), StoredBytes("2/stream.bin"),
                       StoredBytes("2/features/stream.bin")};
  for (std::string& saved : seeds) saved.resize(saved.size() - 8);
  return seeds;
}

// So is a cache.
bool RunCache(std::string_view bytes) {
  std::vector<char> file(bytes.begin(), bytes.end());
  const auto checksum = std::bit_cast<std::array<char, 8>>(
      std::stoull(internal::Checksum().Add(bytes).ToString(), nullptr, 16));
  file.insert(file.end(), checksum.begin(), checksum.end());
  const auto cached = internal::ReadCache(SharedArray<char>::Of(file), "origin", /*threads=*/1);
  const std::optional<internal::CachedLog> found = cached.value_or(std::nullopt);
  if (found) CheckHistories(found->log, 0);
  return Accepted(cached.status()) && found;
}

std::vector<std::string> CacheSeeds() {
  internal::CachedLog cached = {.origin = "origin"};
  cached.log =
      ReadLog(
          {.paths = {PathOf("user,item,time,event\nu,a,1,x\nu,b,2,x\nv,a,3,y\n,a,4,y\nw,,5,y\n")},
           .targets = {{"x", 1}}},
          cached.reading)
          .value();
  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("reel-cache-seed-" + std::to_string(getpid()));
  Accepted(WriteCache(path, cached, /*threads=*/1));
  const std::string bytes = internal::ReadFile(path).value();
  std::filesystem::remove(path);
  return {bytes.substr(0, bytes.size() - 8)};
}

constexpr std::array kTargets = {
    FuzzTarget{"log", RunLog, LogSeeds},
    FuzzTarget{"items", RunItems, ItemSeeds},
    FuzzTarget{"config", RunConfigText, ConfigSeeds},
    FuzzTarget{"sweep", RunSweepText, SweepSeeds},
    FuzzTarget{"model", RunModel, [] { return StoredFiles("model.safetensors"); }},
    FuzzTarget{"checkpoint", RunCheckpoint, [] { return StoredFiles("checkpoint.safetensors"); }},
    FuzzTarget{"stream", RunStream, StreamSeeds},
    FuzzTarget{"cache", RunCache, CacheSeeds},
    FuzzTarget{"request", RunRequests, RequestSeeds},
    FuzzTarget{"journal", RunJournal, JournalSeeds},
};

}  // namespace

std::span<const FuzzTarget> FuzzTargets() { return kTargets; }

}  // namespace reel
