#include "reel/train/model_tables.h"

#include "reel/core/internal/status.h"

namespace reel {
namespace {

TableSource ForSpace(TableSource source, const FeatureSpace& space) {
  source.features = space.kinds();
  if (!source.features.contains(TableSource::kVectors)) source.vectors.clear();
  return source;
}

}  // namespace

absl::StatusOr<TableReading> AddItemsFrom(TableSource source, StoredModel& model) {
  TableReading reading;
  FeatureTable table;
  const std::string path = source.path;
  if (!model.features.items.empty()) {
    const KnownIds known = {model.catalogue(), model.rules ? model.rules->keys.columns.item : ""};
    REEL_ASSIGN_OR_RETURN(table, ReadTable(ForSpace(std::move(source), model.features.items),
                                           TableAbout::kItems, known, reading));
  }
  REEL_ASSIGN_OR_RETURN(model, internal::At(path, WithItems(model, table)));
  return reading;
}

absl::StatusOr<Log> WithUsersFrom(TableSource source, const FeatureSpace& space, const Log& log,
                                  const std::string& column) {
  if (space.empty() || source.path.empty()) return log;
  const std::string path = source.path;
  REEL_ASSIGN_OR_RETURN(
      const FeatureTable table,
      ReadTable(ForSpace(std::move(source), space), TableAbout::kUsers, {log.users(), column}));
  for (int64_t user = 0; user < table.rows().size(); ++user)
    REEL_RETURN_IF_ERROR(internal::At(path, space.CheckVectors(table.rows()[user])));
  return log.WithUserTable(table);
}

}  // namespace reel
