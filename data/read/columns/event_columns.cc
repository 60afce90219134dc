// A name or a place proposes each column, and the other columns may then object. If one does, the
// user is asked.
#include <algorithm>
#include <map>

#include "reel/data/read/columns/event_layout.h"
#include "reel/data/read/columns/returns.h"
#include "reel/data/read/time/time_column.h"
#include "reel/data/read/time/timestamp.h"

namespace reel::internal {
namespace {

constexpr Role kOrderRole = {"order"};
constexpr const char* kTimeName = "@(time!(?(_)zone*)|date*|*timestamp|*_@(time|date|at|ts))";
constexpr const char* kCounterName =
    "@(timeframe|elapsed*|*_since_start|?(event_|sort_)@(order|seq|sequence|step|counter|position|"
    "pos|rank|nth|index|offset|month|week|day|hour)?(_id)|"
    "@(order|seq*|step|event|click|interaction|visit|session|basket|line|row|week|day)_@(no|num|"
    "number|idx|index))";
// A shop's own stock, as in "inventory.quantity", falls below zero without any return.
constexpr const char* kStockName = "*@(stock|inventory)*";

std::string KeyOf(const Role& role) { return Text("data.columns.", role.name); }

// Whether `column` varies, and yet is fixed for each `id` over several values of `other`.
bool Describes(const Evidence& column, const Evidence& id, const Evidence& other) {
  Fields pairs = id.values;
  for (size_t row = 0; row < pairs.size(); ++row) pairs[row] += other.values[row];
  const bool varies = column.distinct >= std::clamp<size_t>(id.distinct / 2, 3, 10);
  return varies && column.IsFixedBy(id) && CountDistinct(pairs) >= id.distinct + 5;
}

// Whether `keys` often fall from one row to the next of a user and a time, where such ties are
// common. Without times they must be seen to rise.
bool Contradicts(const Fields& keys, const Fields& users, const Fields& times) {
  std::map<std::string_view, size_t> latest;
  std::map<bool, size_t> falls;
  size_t ties = 0;
  for (size_t row = 0; row < keys.size(); ++row) {
    const size_t before = std::exchange(latest.try_emplace(users[row], row).first->second, row);
    if (before == row || times[before] != times[row]) continue;
    ++ties;
    if (keys[row] != keys[before]) ++falls[ParseOrder(keys[row]) < ParseOrder(keys[before])];
  }
  if (FilledWidth(times) + falls[false] == 0) return !std::ranges::is_sorted(keys, {}, ParseOrder);
  return 10 * falls[true] > falls[false] && 5 * ties >= keys.size() - latest.size();
}

class Finder {
 public:
  Finder(const Sample& sample, const LogColumns& wanted, const LogSource& source)
      : sample_(sample), wanted_(wanted), source_(source), headed_(!sample.form.names.empty()) {}

  absl::StatusOr<EventLayout> Find() && {
    REEL_ASSIGN_OR_RETURN(user_, Lookup(kUserRole, wanted_.user));
    REEL_ASSIGN_OR_RETURN(item_, Lookup(kItemRole, wanted_.item));
    REEL_ASSIGN_OR_RETURN(layout_.order, Lookup(kOrderRole, wanted_.order));
    if (headed_) REEL_RETURN_IF_ERROR(FindIdsByName());
    if (headed_ && wanted_.user.empty())
      REEL_RETURN_IF_ERROR(CheckId(kUserRole, user(), layout_.of_users));
    if (headed_ && wanted_.item.empty())
      REEL_RETURN_IF_ERROR(CheckId(kItemRole, item(), layout_.of_items));
    if (wanted_.time != "none") REEL_RETURN_IF_ERROR(FindTime());
    if (!user_ || !item_) REEL_RETURN_IF_ERROR(FindIdsByPlace());
    layout_.user = user().index;
    layout_.item = item().index;
    if (user_ == item_ || IsTime(layout_.user) || IsTime(layout_.item))
      return BadInput("data.columns gives one column two meanings");
    const Evidence time = {layout_.TimesIn(sample_)};
    if (wanted_.time.empty() && !layout_.time.empty()) REEL_RETURN_IF_ERROR(CheckTime(time));
    if (wanted_.order.empty() && !source_.shuffle_ties) REEL_RETURN_IF_ERROR(CheckOrder(time));
    REEL_ASSIGN_OR_RETURN(layout_.rating,
                          ForFilter(kRatingRole, wanted_.rating, source_.NeedsRatings()));
    REEL_ASSIGN_OR_RETURN(layout_.event,
                          ForFilter(kEventRole, wanted_.event,
                                    source_.NeedsEventTypes() || !source_.targets.empty()));
    REEL_RETURN_IF_ERROR(FindFeatures());
    if (!source_.filter.keep_returns) FindSignsOfReturns();
    return std::move(layout_);
  }

 private:
  const Evidence& user() const { return sample_[user_.value_or(0)]; }
  const Evidence& item() const { return sample_[item_.value_or(0)]; }
  bool IsTime(size_t column) const { return std::ranges::count(layout_.time, column) > 0; }
  bool IsOfItem(const Evidence& c) const { return item_ && user_ && Describes(c, item(), user()); }

  // The columns that have no meaning yet, and pass `test`.
  Columns Free(absl::FunctionRef<bool(const Evidence&)> test) const {
    return sample_.Where([&](const Evidence& c) {
      return c.index != user_ && c.index != item_ && c.index != layout_.order && !IsTime(c.index) &&
             test(c);
    });
  }

  absl::StatusOr<Column> Lookup(const Role& role, const std::string& wanted) const {
    return wanted == "none" ? Column() : FindColumn(sample_, role, KeyOf(role), wanted);
  }

  // The question, if there are `rivals`.
  absl::Status Ask(const Role& role, Columns rivals, Column taken = {}) const {
    if (rivals.empty()) return absl::OkStatus();
    if (taken && rivals.back() != taken) rivals.push_back(*taken);
    return AskWhich(sample_, rivals, role, KeyOf(role));
  }

  absl::Status FindIdsByName() {
    const auto is_rare = [&, missing = MissingIds(source_.missing)](Column id) {
      return !id || 2 * std::ranges::count_if(sample_[*id].values, missing) >
                        std::ssize(sample_[*id].values);
    };
    // Sessions stand in for users where there are none, or where most visitors are anonymous.
    if (wanted_.user.empty() && is_rare(user_)) {
      REEL_ASSIGN_OR_RETURN(const Column session, Lookup(kSessionRole, ""));
      if (user_ && session && !is_rare(session))
        layout_.guesses.push_back(Text("most of the first rows have no ", Quoted(user().name),
                                       ", so each ", Quoted(sample_[*session].name),
                                       " counts as a user; data.columns.user chooses"));
      if (!user_ || !is_rare(session)) user_ = session;
    }
    // An anonymous id does so row by row, unless it is a short number, as another user's may be.
    for (const size_t id : ColumnsFor(sample_.form.names, kAnonymousRole)) {
      const bool is_short =
          sample_[id].Holds([](auto text) { return text.size() < 10 && IsNumber(text); });
      if (user_ && source_.columns.user.empty() && id != user_ && !is_short) layout_.anonymous = id;
      user_ = user_.value_or(id);
    }
    if (!user_) return NoSuchColumn(sample_, kUserRole, KeyOf(kUserRole));
    if (!item_) return NoSuchColumn(sample_, kItemRole, KeyOf(kItemRole));
    return absl::OkStatus();
  }

  // Against a doubtful name objects a column that has the role's name too, or that is the id of
  // something finer that users share, unless it only describes or groups the ids that were taken.
  // Against any name such a column objects if those turn out to be few.
  absl::Status CheckId(const Role& role, const Evidence& taken, EventLayout::Doubt& doubt) const {
    const bool is_item = taken.index == item_;
    const bool doubtful = taken.Is(kDoubtfulName);
    const auto is_id = [](const Evidence& c) { return c.Is("*_@(id|code|key)"); };
    const auto is_finer = [&](const Evidence& c) {
      const bool any = is_item
                           ? !taken.Is("item*") && !c.Holds(LooksLikeTime) && !c.Holds(IsFractional)
                           : doubtful && is_id(c);
      return c.distinct > taken.distinct && (any || Alludes(c.name, role));
    };
    doubt = {is_item && doubtful ? 20 : 5, Ask(role, Free(is_finer), taken.index)};
    const auto objects = [&](const Evidence& c) {
      const bool shared =
          is_item && is_id(c) && c.distinct > taken.distinct && !user().IsFixedBy(c);
      return (shared || Alludes(c.name, role)) && 2 * c.distinct > taken.distinct &&
             !c.IsFixedBy(taken);
    };
    return doubtful ? Ask(role, Free(objects), taken.index) : absl::OkStatus();
  }

  // Without a header, the user and the item are the first columns that could hold ids. Any other
  // with as wide a choice of values objects, if the table is wide or those two look unlike them.
  absl::Status FindIdsByPlace() {
    constexpr size_t kFew = 12;
    const size_t needed = user_ || item_ ? 1 : 2;
    Columns free = Free([](const Evidence& c) { return !c.Holds(IsFractional); });
    int row = 0;
    const bool has_index =
        sample_.size() > 2 && std::ranges::all_of(sample_[0].values, [&](const std::string& text) {
          return text == std::to_string(row++);
        });
    if (has_index && free.size() > needed && free[0] == 0) free.erase(free.begin());
    const Role& role = item_ ? kUserRole : kItemRole;
    if (free.size() < needed) return NoSuchColumn(sample_, role, KeyOf(role));
    user_ = user_.value_or(free.front());
    item_ = item_.value_or(free[needed - 1]);
    const bool nested = item().IsFixedBy(user()) ||
                        (user().IsFixedBy(item()) && item().distinct + kFew < sample_.size());
    const bool doubtful =
        sample_.form.width >= 5 || (nested && sample_.size() > kFew && user().distinct > 2);
    const auto objects = [&](size_t index) {
      const Evidence& c = sample_[index];
      return c.distinct > 1 &&
             (c.distinct >= item().distinct || (c.distinct > kFew && !c.IsFixedBy(item())));
    };
    if (doubtful && std::any_of(free.begin() + needed, free.end(), objects))
      return BadInput("there is no header, and ", sample_.Show(free),
                      " could be the user or the item; set data.columns.user and data.columns.item "
                      "to their numbers");
    layout_.guesses.push_back(Text("there is no header, so ", sample_.Show({user().index}),
                                   " counts as the user and ", sample_.Show({item().index}),
                                   " as the item; data.columns.user and data.columns.item choose"));
    return absl::OkStatus();
  }

  // Long ids look like Unix times too, so under a header a number needs a name to go with it.
  bool IsPlainlyTime(const Evidence& c) const {
    return c.Holds(IsDate) || (c.Holds(LooksLikeTime) && (!headed_ || c.Is(kTimeName)));
  }

  absl::Status FindTime() {
    REEL_ASSIGN_OR_RETURN(const Column named, Lookup(kTimeRole, wanted_.time));
    if (named && source_.columns.time.empty() && sample_.size() > 0 &&
        FilledWidth(sample_[*named].values) == 0) {
      layout_.guesses.push_back(Text(Quoted(sample_[*named].name),
                                     " is empty in the first rows, so events keep the file's "
                                     "order; data.columns.time chooses"));
      return Ask(kTimeRole, Free([&](const Evidence& c) { return IsPlainlyTime(c); }));
    }
    if (named) return layout_.TakeTime(sample_, *named);
    const size_t ids_to_find = (user_ ? 0 : 1) + (item_ ? 0 : 1);
    if (Free([](const Evidence&) { return true; }).size() <= ids_to_find) return absl::OkStatus();
    Columns likely =
        Free([&](const Evidence& c) { return c.Holds(LooksLikeTime) && !IsOfItem(c); });
    // Without a header, dates go before numbers, and the first two columns are seldom the time.
    const Columns dates = Free([](const Evidence& c) { return c.Holds(IsDate); });
    if (!headed_ && !dates.empty()) likely = dates;
    if (!headed_ && dates.empty() && likely.size() > 1 && likely.back() >= 2)
      std::erase_if(likely, [](size_t column) { return column < 2; });
    const Columns parts = PartsOfDate(sample_);
    if (likely.empty() ? !parts.empty() : likely.size() == 1 && IsPlainlyTime(sample_[likely[0]])) {
      const Evidence& time = sample_[(likely.empty() ? parts : likely)[0]];
      if (headed_)
        layout_.guesses.push_back(
            Text(Quoted(time.name), " counts as the time; data.columns.time chooses"));
      return layout_.TakeTime(sample_, time.index);
    }
    // A column such as "watch_time" may or may not say when an event happened.
    if (likely.empty()) likely = Free([](const Evidence& c) { return c.Is(kTimeName); });
    if (!likely.empty() || ids_to_find == 0) return Ask(kTimeRole, likely);
    return BadInput("this could be a table without a header, but none of ", sample_.Show({}),
                    " is plainly a time; set data.columns.user, data.columns.item and "
                    "data.columns.time to numbers from 1 (the last may be none)");
  }

  // Against what is no moment, or is fixed for each item or each user, objects any other time.
  absl::Status CheckTime(const Evidence& time) const {
    const auto varies = [&](const Evidence& c) {
      return !IsOfItem(c) && !Describes(c, user(), item());
    };
    if (time.Holds(LooksLikeTime) && varies(time)) return absl::OkStatus();
    const Evidence& taken = sample_[layout_.time[0]];
    Columns rivals = Free([&](const Evidence& c) { return IsPlainlyTime(c) && varies(c); });
    if (IsOfItem(time) && taken.Is(kDoubtfulName)) rivals.push_back(taken.index);
    return Ask(kTimeRole, rivals, taken.index);
  }

  // Against the file's order objects a counter, or a finer time, that contradicts it.
  absl::Status CheckOrder(const Evidence& time) const {
    const bool by_day = time.Holds(IsDay);
    return Ask(kOrderRole, Free([&](const Evidence& c) {
                 const bool counts = c.Is(kCounterName) && c.Holds(IsNumber) && !IsOfItem(c);
                 const bool finer = by_day && std::ranges::equal(c.values, time.values, IsOnDay);
                 return (counts || finer) && Contradicts(c.values, user().values, time.values);
               }));
  }

  // Unless a filter needs it, a column that cannot be told is no fault.
  absl::StatusOr<Column> ForFilter(const Role& role, const std::string& wanted, bool needed) const {
    absl::StatusOr<Column> column = Lookup(role, wanted);
    if (!needed && wanted.empty()) return column.value_or(Column());
    if (column.ok() && !*column) return NoSuchColumn(sample_, role, KeyOf(role));
    return column;
  }

  // A column with a role also goes by the role's name, and by the name that it had in a model's own
  // log.
  absl::StatusOr<Column> FindFeature(const std::string& name) const {
    constexpr Role kFeatureRole = {"feature"};
    absl::StatusOr<Column> found = FindColumn(sample_, kFeatureRole, "data.features", name);
    if (found.ok()) return found;
    const LogColumns usual = source_.rules != nullptr ? source_.rules->keys.columns : LogColumns();
    if (layout_.event && (name == kEventRole.name || name == usual.event)) return layout_.event;
    if (layout_.rating && (name == kRatingRole.name || name == usual.rating)) return layout_.rating;
    // A model's input may lack it.
    if (source_.rules != nullptr) return Column();
    const auto key = source_.wanted_by.find(name);
    return BadInput(key != source_.wanted_by.end() ? key->second : "data.features", " has ",
                    Quoted(name), ", which must be one column of ", sample_.Show({}, ", "));
  }

  absl::Status FindFeatures() {
    for (const auto& [name, kind] : source_.features) {
      REEL_ASSIGN_OR_RETURN(const Column column, FindFeature(name));
      if (!column) continue;
      layout_.features.emplace_back(FeatureColumn(name, kind), sample_, *column);
      if (column == layout_.event && kind == FeatureKind::kCategory) layout_.type_feature = name;
    }
    if (source_.targets.empty() || !layout_.type_feature.empty()) return absl::OkStatus();
    const Evidence& types = sample_[layout_.event.value_or(0)];
    const bool was_named = source_.rules != nullptr &&
                           source_.rules->keys.features.contains(source_.rules->keys.columns.event);
    layout_.type_feature = was_named ? source_.rules->keys.columns.event : types.name;
    if (source_.features.contains(layout_.type_feature))
      return BadInput("with data.targets, the feature ", Quoted(layout_.type_feature),
                      " must be a category");
    layout_.features.emplace_back(FeatureColumn(layout_.type_feature, FeatureKind::kCategory),
                                  sample_, types.index);
    return absl::OkStatus();
  }

  // No log needs these columns, so one that is in doubt goes unused.
  void FindSignsOfReturns() {
    // Where the actions are the items, "cancel" is one of them.
    if (source_.filter.events.empty() && layout_.event == item_) layout_.event.reset();
    if (!headed_) return;
    Fields names(sample_.form.names.size());
    for (const size_t column : Free([](const Evidence& c) { return !c.Is(kStockName); }))
      names[column] = sample_.form.names[column];
    const Columns found = ColumnsFor(names, kQuantityRole);
    const auto has_negative = [&](size_t column) {
      return std::ranges::any_of(sample_[column].values, IsNegative);
    };
    if (found.size() == 1) {
      layout_.quantity = found[0];
    } else if (std::ranges::any_of(found, has_negative)) {
      layout_.guesses.push_back(Text(sample_.Show(found),
                                     " could be the quantity, so a negative one does not count as "
                                     "a return; rename all but one of them"));
    }
  }

  const Sample& sample_;
  const LogColumns& wanted_;
  const LogSource& source_;
  bool headed_;
  Column user_;
  Column item_;
  EventLayout layout_;
};

}  // namespace

absl::StatusOr<EventLayout> FindEventColumns(const Sample& sample, const LogColumns& wanted,
                                             const LogSource& source) {
  return Finder(sample, wanted, source).Find();
}

}  // namespace reel::internal
