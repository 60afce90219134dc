// A small shop whose items, events and users all have features that matter.
#pragma once

#include <string>

#include <absl/strings/str_cat.h>

#include "reel/core/random.h"
#include "reel/data/read/log_builder.h"
#include "reel/tests/support.h"

namespace reel {

// Item i stands on shelf i % kCount. The last on each shelf is new, and in no event.
struct Shelves {
  static constexpr int kCount = 8;
  static constexpr int kSold = 11 * kCount;
  static constexpr int kItems = kSold + kCount;
  static constexpr int kUsers = 120;

  static std::string Id(int64_t item) { return absl::StrCat("item", item); }
  static int64_t ShelfOf(const std::string& id) { return std::stoi(id.substr(4)) % kCount; }

  static FeatureKinds ItemKinds() {
    return {{"brand", FeatureKind::kCategory},
            {"embedding", FeatureKind::kVector},
            {"price", FeatureKind::kNumber},
            {"tags", FeatureKind::kTags},
            {"title", FeatureKind::kText}};
  }
  // Each of them tells the shelf.
  static Cells ItemCells(int64_t item) {
    const int64_t shelf = item % kCount;
    return {{"brand", absl::StrCat("brand", shelf)},
            {"embedding", absl::StrCat(shelf % 2, " ", shelf / 2 % 2, " ", shelf / 4, ".5")},
            {"price", absl::StrCat(shelf)},
            {"tags", absl::StrCat("all|tag", shelf)},
            {"title", absl::StrCat("Thing ", item, " of kind", shelf)}};
  }
  static FeatureTable Items(int first = 0, int end = kItems,
                            const FeatureKinds& kinds = ItemKinds()) {
    FeatureTableBuilder builder(kinds);
    for (int item = first; item < end; ++item)
      EXPECT_EQ(Outcome(builder.Add(Id(item), ItemCells(item))), "OK");
    return Must(builder.Build());
  }

  static Cells UserCells(int user) {
    return {{"way", user % 2 == 0 ? "up" : "down"}, {"age", absl::StrCat(user % 7)}};
  }
  static FeatureTable Users() {
    FeatureTableBuilder builder({{"age", FeatureKind::kNumber}, {"way", FeatureKind::kCategory}});
    for (int user = 0; user < kUsers; ++user)
      EXPECT_EQ(Outcome(builder.Add(absl::StrCat(user), UserCells(user))), "OK");
    return Must(builder.Build());
  }

  // After a view a user stays at the shelf. After a purchase they go one further their way.
  static Log Visits(int events_in_a_second = 1) {
    Random random(1);
    LogBuilder builder({{"event", FeatureKind::kCategory}, {"stars", FeatureKind::kNumber}});
    for (int user = 0; user < kUsers; ++user) {
      for (int64_t event = 0, shelf = random.Below(kCount); event < 10; ++event) {
        const bool buys = random.Below(2) == 0;
        builder.Add(absl::StrCat(user), Id(shelf + kCount * random.Below(kSold / kCount)),
                    Timestamp{event / events_in_a_second},
                    {{"event", buys ? "buy" : "view"}, {"stars", absl::StrCat(random.Below(5))}});
        if (buys) shelf = (shelf + (user % 2 == 0 ? 1 : kCount - 1)) % kCount;
      }
    }
    return builder.Build();
  }
  static Log Whole(int events_in_a_second = 1) {
    return Visits(events_in_a_second).WithItemTable(Items()).WithUserTable(Users());
  }
};

}  // namespace reel
