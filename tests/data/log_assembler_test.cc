#include "reel/data/read/log_assembler.h"

#include <absl/strings/str_cat.h>

#include "reel/tests/data/logs.h"

namespace reel {
namespace {

TEST(LogAssemblerTest, TypedColumnsGiveTheLogThatTheirTextDoes) {
  struct TypedRow {
    std::string user;
    std::string item;
    int64_t time;
    std::string type;
  };
  // Newest first, with a tie, a repeat and a row to filter.
  const std::vector<TypedRow> rows = {
      {"ann", "oil", 1'700'000'050, "buy"},  {"ann", "oil", 1'700'000'040, "buy"},
      {"ann", "jam", 1'700'000'030, "buy"},  {"ann", "tea", 1'700'000'030, "buy"},
      {"bob", "jam", 1'700'000'020, "view"}, {"bob", "tea", 1'700'000'010, "buy"}};
  const LogSource source = {.filter = {.events = {"buy"}, .thinning = {.collapse_repeats = true}}};

  std::string csv = "user,item,timestamp,event\n";
  internal::EventBatch batch;
  internal::RowCounts counts;
  for (const auto& [user, item, time, type] : rows) {
    absl::StrAppend(&csv, user, ",", item, ",", time, ",", type, "\n");
    if (const auto reason = counts.ReasonToSkip(type, /*negative_quantity=*/false, source.filter)) {
      ++counts.skipped[*reason];
      batch.dropped.push_back(batch.size());
    }
    batch.users.Add(user);
    batch.items.Add(item);
    batch.times.push_back({time});
  }
  LogReading reading;
  internal::LogAssembler assembler(source, reading, 1);
  assembler.store().Put(0, batch);
  assembler.Count(counts);
  assembler.EndFile();
  const Log log = Must(assembler.Finish());

  EXPECT_EQ(Described(log),
            "ann: tea@1700000030 jam@1700000030 oil@1700000040; bob: tea@1700000010");
  EXPECT_EQ(Described(log), Read(csv, source));
  EXPECT_EQ(reading.skipped, ReadingOf(csv, source).skipped);
  EXPECT_EQ(reading.event_types, ReadingOf(csv, source).event_types);
}

}  // namespace
}  // namespace reel
