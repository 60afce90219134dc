// A log with two labels that have plain causes.
#pragma once

#include <absl/strings/str_cat.h>

#include "reel/core/random.h"
#include "reel/data/labels.h"
#include "reel/data/read/log_builder.h"

namespace reel {

// Every third user likes the even items, and the others the odd ones. Only the ratings in their
// history tell which. Everyone buys every fourth item, and nothing else.
struct Clicks {
  static constexpr int kItems = 24;
  static constexpr int kUsers = 150;

  static LabelConditions Conditions() {
    return {{"bought", "event == buy"}, {"liked", "stars >= 4"}};
  }
  static std::string Id(int64_t item) { return absl::StrCat("item", item); }
  static Cells CellsOf(int user, int64_t item) {
    return {{"event", item % 4 == 0 ? "buy" : "view"},
            {"stars", (item % 2 == 0) == (user % 3 == 0) ? "5" : "2"}};
  }

  static Log Events(int events_at_once = 1) {
    Random random(1);
    LogBuilder builder({{"event", FeatureKind::kCategory}, {"stars", FeatureKind::kNumber}});
    for (int user = 0; user < kUsers; ++user) {
      for (int64_t event = 0, count = 2 + user % 21; event < count; ++event) {
        const int64_t item = random.Below(kItems);
        const int64_t step = event / events_at_once;
        builder.Add(absl::StrCat(user), Id(item), Timestamp{step * step * 10}, CellsOf(user, item));
      }
    }
    return builder.Build();
  }
};

}  // namespace reel
