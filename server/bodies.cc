#include "reel/server/bodies.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include <simdjson.h>

#include "reel/core/internal/status.h"
#include "reel/data/read_log.h"

namespace reel::internal {
namespace {

using Json = simdjson::dom::element;

// docs/serving.md and openapi.json state these too.
constexpr int64_t kMostNesting = 4;
constexpr int64_t kLongestHistory = 10'000;
constexpr int64_t kMostCandidates = 10'000;
constexpr int64_t kLongestList = 100'000;
constexpr int64_t kMostK = 1000;
constexpr int64_t kMostCells = 100;

// Up to here a double holds every whole number.
constexpr double kExactlyWhole = 9007199254740992.0;

// Each ReadX gives an error that goes on from the name of the member.

absl::Status ReadId(Json json, std::string& id) {
  if (json.is_string()) {
    id = json.get_string().value_unsafe();
  } else if (json.is_int64()) {
    id = std::to_string(json.get_int64().value_unsafe());
  } else if (json.is_uint64()) {
    id = std::to_string(json.get_uint64().value_unsafe());
  } else if (double number = 0; json.get(number) == simdjson::SUCCESS &&
                                number == std::floor(number) && std::abs(number) < kExactlyWhole) {
    id = std::to_string(static_cast<int64_t>(number));
  } else {
    return BadInput(" must be an id, which is a string or a whole number");
  }
  return absl::OkStatus();
}

absl::Status ReadTime(Json json, int64_t& time) {
  // The usual case is quick. Any other number may be in another unit, or a date such as 20240131.
  if (double number = 0; json.get(number) == simdjson::SUCCESS && number >= 1e9 && number < 1e10) {
    time = static_cast<int64_t>(std::floor(number));
    return absl::OkStatus();
  }
  if (!json.is_number() && !json.is_string())
    return BadInput(" must be a time, which is a number of Unix seconds or a date in a string");
  REEL_ASSIGN_OR_RETURN(
      time, ParseTime("", json.is_string() ? std::string(json.get_string().value_unsafe())
                                           : simdjson::minify(json)));
  return absl::OkStatus();
}

absl::Status ReadCount(Json json, int64_t& count) {
  double number = 0;
  if (json.get(number) != simdjson::SUCCESS || number != std::floor(number) || number < 1 ||
      number > kMostK)
    return BadInput(" must be a whole number from 1 to ", kMostK);
  count = static_cast<int64_t>(number);
  return absl::OkStatus();
}

absl::Status ReadCell(Json json, std::string& cell) {
  if (json.is_object()) return BadInput(" must be a string, a number, a boolean or a list");
  if (json.is_string()) {
    cell = json.get_string().value_unsafe();
  } else if (!json.is_null()) {
    cell = simdjson::minify(json);
  }
  return cell.find('\0') == std::string::npos ? absl::OkStatus() : BadInput(" holds a zero byte");
}

absl::Status ReadWeight(Json json, double& weight) {
  return json.get(weight) == simdjson::SUCCESS ? absl::OkStatus() : BadInput(" must be a number");
}

// These make a reader of a list, of an object and of an optional from that of their values.

template <typename T>
auto ListOf(absl::Status (*read)(Json, T&), int64_t most) {
  return [=](Json json, std::vector<T>& values) {
    simdjson::dom::array list;
    if (json.get(list) != simdjson::SUCCESS) return BadInput(" must be a list");
    if (std::cmp_greater(list.size(), most))
      return BadInput(" has ", list.size(), " elements, and the limit is ", most);
    values.reserve(list.size());
    for (const Json element : list) {
      if (const absl::Status own = read(element, values.emplace_back()); !own.ok())
        return BadInput("[", values.size() - 1, "]", own.message());
    }
    return absl::OkStatus();
  };
}

template <auto kRead, typename Map>
absl::Status ReadMap(Json json, Map& values) {
  simdjson::dom::object object;
  if (json.get(object) != simdjson::SUCCESS) return BadInput(" must be an object");
  if (std::cmp_greater(object.size(), kMostCells))
    return BadInput(" has ", object.size(), " members, and the limit is ", kMostCells);
  for (const auto [name, value] : object) {
    const auto [entry, is_new] = values.try_emplace(std::string(name));
    if (!is_new) return BadInput(" has ", Quoted(name), " twice");
    if (const absl::Status own = kRead(value, entry->second); !own.ok())
      return BadInput("[", Quoted(name), "]", own.message());
  }
  return absl::OkStatus();
}

constexpr auto kReadCells = ReadMap<ReadCell, Cells>;

// The members that a body may have. One that is null counts as absent.
class Members {
 public:
  template <typename T, typename Read>
  void Add(std::string_view name, T& value, Read read) {
    members_.push_back({name, [&value, read](Json json) { return read(json, value); }});
  }
  template <typename T, typename Read>
  void Add(std::string_view name, std::optional<T>& value, Read read) {
    members_.push_back({name, [&value, read](Json json) { return read(json, value.emplace()); }});
  }

  void AddSubject(Subject& subject) {
    Add("history", subject.request.history, ListOf(ReadId, kLongestHistory));
    Add("times", subject.request.times, ListOf(ReadTime, kLongestHistory));
    Add("details", subject.request.details, ListOf(kReadCells, kLongestHistory));
    Add("user_features", subject.request.user, kReadCells);
    Add("user", subject.user, ReadId);
    Add("time", subject.request.time, ReadTime);
  }

  void AddChoice(int64_t& k, ItemLists& lists) {
    Add("k", k, ReadCount);
    Add("allow", lists.allow, ListOf(ReadId, kLongestList));
    Add("deny", lists.deny, ListOf(ReadId, kLongestList));
  }

  absl::Status Read(std::string_view text) {
    simdjson::dom::parser parser;
    Json root;
    simdjson::error_code error = parser.allocate(text.size(), kMostNesting + 1);
    if (error == simdjson::SUCCESS) error = parser.parse(text.data(), text.size()).get(root);
    if (error == simdjson::DEPTH_ERROR)
      return BadInput("the body is nested more than ", kMostNesting, " deep");
    if (error == simdjson::NUMBER_ERROR)
      return BadInput(
          "the body has a number that is malformed or too large; an id may be a string");
    if (error != simdjson::SUCCESS)
      return BadInput("the body is not JSON: ", simdjson::error_message(error));
    if (!root.is_object()) return BadInput("the body must be a JSON object");

    const simdjson::dom::object object = root.get_object().value_unsafe();
    for (const auto [name, value] : object) {
      const auto member = std::ranges::find(members_, name, &Member::name);
      if (member == members_.end()) return Unknown(name);
      if (value.is_null()) continue;
      if (std::exchange(member->given, true)) return BadInput(Quoted(name), " is given twice");
      if (const absl::Status own = member->read(value); !own.ok())
        return BadInput(Quoted(name), own.message());
    }
    return absl::OkStatus();
  }

  // These three are for after Read.
  bool Has(std::string_view name) const {
    return std::ranges::find(members_, name, &Member::name)->given;
  }

  absl::Status Need(std::string_view name) const {
    return Has(name) ? absl::OkStatus() : BadInput("the body needs ", Quoted(name));
  }

  absl::Status CheckSubject(const Subject& subject) const {
    if (Has("history") == Has("user"))
      return BadInput(R"(the body needs either "history" or "user")");
    if (subject.user && subject.user->size() > UserStreams::kLongestId)
      return BadInput(R"("user" is longer than )", UserStreams::kLongestId, " bytes");
    for (const std::string_view name : {"times", "details", "user_features"}) {
      if (Has(name) && Has("user")) return BadInput(Quoted(name), R"( goes with "history")");
    }
    const Request& request = subject.request;
    for (const auto& [name, size] :
         {std::pair("times", request.times.size()), {"details", request.details.size()}}) {
      if (size > 0 && size != request.history.size())
        return BadInput(Quoted(name), " has ", size, R"( elements, and "history" has )",
                        request.history.size());
    }
    return absl::OkStatus();
  }

 private:
  struct Member {
    std::string_view name;
    std::function<absl::Status(Json)> read;
    bool given = false;
  };

  absl::Status Unknown(std::string_view name) const {
    std::vector<std::string> names(members_.size());
    std::ranges::transform(members_, names.begin(), &Member::name);
    return BadInput("there is no member ", Quoted(name), ", only ", Listed(names));
  }

  std::vector<Member> members_;
};

}  // namespace

absl::StatusOr<RecommendBody> ParseRecommend(std::string_view json) {
  RecommendBody body;
  Members members;
  members.AddSubject(body.subject);
  members.AddChoice(body.k, body.lists);
  members.Add("rank_by", body.weights, ReadMap<ReadWeight, LabelWeights>);
  members.Add("retrieve", body.retrieve, ReadCount);
  REEL_RETURN_IF_ERROR(members.Read(json));
  REEL_RETURN_IF_ERROR(members.CheckSubject(body.subject));
  if (members.Has("retrieve") && !body.weights)
    return BadInput(R"("retrieve" goes with "rank_by")");
  return body;
}

absl::StatusOr<ScoreBody> ParseScore(std::string_view json) {
  ScoreBody body;
  Members members;
  members.AddSubject(body.subject);
  members.Add("candidates", body.candidates, ListOf(ReadId, kMostCandidates));
  REEL_RETURN_IF_ERROR(members.Read(json));
  REEL_RETURN_IF_ERROR(members.CheckSubject(body.subject));
  REEL_RETURN_IF_ERROR(members.Need("candidates"));
  return body;
}

absl::StatusOr<SimilarBody> ParseSimilar(std::string_view json) {
  SimilarBody body;
  Members members;
  members.Add("item", body.item, ReadId);
  members.AddChoice(body.k, body.lists);
  REEL_RETURN_IF_ERROR(members.Read(json));
  REEL_RETURN_IF_ERROR(members.Need("item"));
  return body;
}

absl::StatusOr<PostedEvent> ParseEvent(std::string_view json) {
  PostedEvent event;
  Members members;
  members.Add("user", event.user, ReadId);
  members.Add("item", event.item, ReadId);
  members.Add("time", event.time, ReadTime);
  members.Add("details", event.details, kReadCells);
  REEL_RETURN_IF_ERROR(members.Read(json));
  REEL_RETURN_IF_ERROR(members.Need("user"));
  REEL_RETURN_IF_ERROR(members.Need("item"));
  return event;
}

}  // namespace reel::internal
