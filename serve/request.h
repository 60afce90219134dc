#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "reel/data/terms.h"
#include "reel/serve/shortlist.h"

namespace reel {

// What one user asks for.
struct Request {
  // Raw ids, oldest first.
  std::vector<std::string> history;
  // Their Unix seconds, which never fall, or empty if all happened at once.
  std::vector<int64_t> times;
  // When the next item is wanted: at the last event, unless this is later. Only `request` models
  // read it.
  std::optional<int64_t> time;
  // For a model that reads columns of the log: each event's cells, or empty if none are known.
  std::vector<Cells> details;
  // For a model that reads a table of users: this one's row.
  Cells user;
};

// A request with its own `k` and lists, for a call that answers many.
template <typename Who>
struct QuestionOf {
  Who request;
  int64_t k = 10;
  ItemLists lists;
};
using Question = QuestionOf<Request>;

// A request with its own candidates, for a call that scores many.
struct Offer {
  Request request;
  std::vector<std::string> candidates;
};

// Of an item or a user, with model.dim elements.
using Vector = std::vector<float>;

struct Recommendation {
  struct Item {
    std::string id;
    float score = 0;
  };

  std::vector<std::string> Ids() const {
    std::vector<std::string> ids;
    ids.reserve(items.size());
    for (const Item& item : items) ids.push_back(item.id);
    return ids;
  }

  // Best first. Fewer than k if the catalogue or the shortlist runs out.
  std::vector<Item> items;
  // How many events of the history were skipped because the model does not know their items.
  int64_t unknown_events = 0;
  // Whether no event was left. Then the items are the most popular, and a score is a share of
  // events.
  bool by_popularity = false;
};

}  // namespace reel
