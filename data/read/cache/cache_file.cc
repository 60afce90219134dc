#include "reel/data/read/cache/cache_file.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <vector>

#include "reel/core/internal/bytes.h"
#include "reel/core/internal/checksum.h"
#include "reel/core/internal/file.h"
#include "reel/core/internal/status.h"
#include "reel/core/internal/threads.h"
#include "reel/data/read/text/other_forms.h"

namespace reel::internal {
namespace {

// Everything starts at a multiple of this.
constexpr size_t kWord = sizeof(int64_t);

size_t PaddingAfter(size_t bytes) { return (kWord - bytes % kWord) % kWord; }

// The CRC-32 of `pieces` end to end.
int64_t ChecksumOf(std::span<const std::string_view> pieces, int threads) {
  constexpr size_t kRunBytes = size_t{4} << 20;
  std::vector<std::string_view> runs;
  size_t bytes = 0;
  for (const std::string_view piece : pieces) {
    for (size_t start = 0; start < piece.size(); start += kRunBytes)
      runs.push_back(piece.substr(start, kRunBytes));
    bytes += piece.size();
  }
  std::vector<Checksum> sums(runs.size());
  RunTasks(bytes > kRunBytes ? threads : 1, std::ssize(runs),
           [&](int64_t run) { sums[run].Add(runs[run]); });
  Checksum whole;
  for (const Checksum& sum : sums) whole.Append(sum);
  return whole.value();
}

// Writer and Reader are called alike, so that Transfer lists the fields once for both.
class Writer {
 public:
  void operator()(const std::string& text) {
    Array(std::span<const char>(kept_.emplace_back(text)));
  }
  void operator()(auto number) {
    pieces_.push_back(kept_.emplace_back(BytesOf(static_cast<int64_t>(number))));
  }

  // It is not copied.
  template <typename T>
  void Array(std::span<const T> values) {
    (*this)(values.size_bytes());
    pieces_.emplace_back(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    pieces_.emplace_back("\0\0\0\0\0\0\0", PaddingAfter(values.size_bytes()));
  }

  void Size(const auto& list) { (*this)(list.size()); }
  const std::vector<std::string_view>& pieces() const { return pieces_; }

 private:
  std::deque<std::string> kept_;
  std::vector<std::string_view> pieces_ = {kCacheSignature};
};

class Reader : public ByteReader {
 public:
  explicit Reader(const SharedArray<char>& bytes)
      : ByteReader({bytes->data(), bytes->size()}),
        owner_(std::make_shared<SharedArray<char>>(bytes)) {
    Take(kCacheSignature.size());
  }

  void operator()(std::string& text) { text = PaddedText(); }
  template <typename T>
  void operator()(T& number) {
    number = static_cast<T>(Number());
  }

  template <typename T>
  SharedArray<T> Array() {
    const std::string_view bytes = PaddedText();
    return {{reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)}, owner_};
  }

  void Size(auto& list) { list.resize(Count(std::min(left() / kWord, kMostInList))); }

  std::string_view PaddedText() {
    const std::string_view text = Text();
    Take(PaddingAfter(text.size()));
    return text;
  }

 private:
  // So that a damaged count cannot take all memory.
  static constexpr size_t kMostInList = size_t{1} << 21;

  std::shared_ptr<const void> owner_;
};

// The bindings fail to compile if a field is added and not listed here. Tables are read later.
template <typename Archive>
absl::Status Transfer(Archive& archive, LogReading& reading) {
  auto& [files, time_unit, newest_first, users, skipped, event_types, warnings, rules, tables] =
      reading;
  const auto each = [&](auto&... fields) { (archive(fields), ...); };
  const auto texts = [&](std::vector<std::string>& list) {
    archive.Size(list);
    std::ranges::for_each(list, each);
  };

  archive.Size(files);
  for (FileReading& file : files) {
    auto& [name, format, encoding, compression, delimiter, header_line, names, columns, also_used] =
        file;
    auto& [user, item, time, rating, event, order] = columns;
    each(name, encoding, compression, delimiter, user, item, time, rating, event, order, format,
         header_line);
    texts(names);
    texts(also_used);
  }
  each(time_unit, newest_first, users);
  for (std::map<std::string, int64_t>* counts : {&skipped, &event_types}) {
    std::vector<std::pair<std::string, int64_t>> entries(counts->begin(), counts->end());
    archive.Size(entries);
    for (auto& [name, count] : entries) each(name, count);
    counts->insert(entries.begin(), entries.end());
  }
  texts(warnings);
  std::string yaml = ConfigSchema(rules).ToYaml();
  each(yaml);
  return ConfigSchema(rules).ReadYaml(yaml, "");
}

// Whether `offsets` cut `total` things into no more parts than an index can count, none empty.
bool Divides(std::span<const int64_t> offsets, size_t total) {
  return offsets.size() > 1 && offsets.size() <= std::numeric_limits<int32_t>::max() &&
         offsets.front() == 0 && std::cmp_equal(offsets.back(), total) &&
         std::ranges::adjacent_find(offsets, std::greater_equal()) == offsets.end();
}

// A checksum finds accidents. This makes sure that no file at all leads out of bounds.
bool IsSound(const LogArrays& log, int threads) {
  const size_t events = log.events.items->size();
  bool whole = true;
  ForEachColumn([&](const auto& column) { whole &= column->empty() || column->size() == events; },
                log.events);
  if (!whole || !Divides(log.users.offsets(), log.users.text().size()) ||
      !Divides(log.items.offsets(), log.items.text().size()) || !Divides(*log.offsets, events) ||
      log.offsets->size() != log.users.offsets().size())
    return false;
  const int64_t lists = log.features != nullptr ? log.features->details.size() : 0;
  if (std::ranges::any_of(*log.events.details, [=](Details details) { return details >= lists; }))
    return false;
  std::atomic<bool> sound = true;
  for (const Vocabulary* ids : {&log.users, &log.items}) {
    RunInPieces(threads, ids->size() - 1, [&](int64_t begin, int64_t end) {
      for (auto id = static_cast<int32_t>(begin); id < end; ++id) {
        if ((*ids)[id] >= (*ids)[id + 1]) sound = false;
      }
    });
  }
  RunInPieces(threads, log.users.size(), [&](int64_t begin, int64_t end) {
    uint32_t largest = 0;
    for (int64_t event = log.offsets[begin]; event < log.offsets[end]; ++event)
      largest = std::max<uint32_t>(largest, log.events.items[event]);
    if (std::cmp_greater_equal(largest, log.items.size())) sound = false;
    for (int64_t user = begin; user < end && !log.events.times->empty(); ++user) {
      const auto times = log.events.times->begin();
      if (!std::is_sorted(times + log.offsets[user], times + log.offsets[user + 1])) sound = false;
    }
  });
  return sound;
}

Vocabulary ReadVocabulary(Reader& reader) {
  const SharedArray<char> text = reader.Array<char>();
  return Vocabulary::Unchecked(text, reader.Array<int64_t>());
}

LogArrays ReadArrays(Reader& reader) {
  LogArrays log = {ReadVocabulary(reader), ReadVocabulary(reader), reader.Array<int64_t>()};
  ForEachColumn([&]<typename T>(SharedArray<T>& column) { column = reader.Array<T>(); },
                log.events);
  reader(log.ties);
  return log;
}

// Null if they are damaged.
std::shared_ptr<const EventFeatures> ReadFeatures(Reader& reader, const FeatureKinds& kinds) {
  EventFeatures features = {.kinds = kinds};
  reader(features.type);
  const SharedArray<int64_t> offsets = reader.Array<int64_t>();
  const SharedArray<Term> terms = reader.Array<Term>();
  if (!Cuts(*offsets, std::ssize(*terms))) return nullptr;
  features.details = {{offsets->begin(), offsets->end()}, {terms->begin(), terms->end()}};
  return std::make_shared<const EventFeatures>(std::move(features));
}

void WriteFeatures(const EventFeatures& features, Writer& writer) {
  writer(features.type);
  writer.Array<int64_t>(features.details.offsets);
  writer.Array<Term>(features.details.terms);
}

void WriteArrays(const LogArrays& log, Writer& writer) {
  for (const Vocabulary* ids : {&log.users, &log.items}) {
    writer.Array<char>(ids->text());
    writer.Array(ids->offsets());
  }
  writer.Array(*log.offsets);
  ForEachColumn([&](const auto& column) { writer.Array(*column); }, log.events);
  writer(log.ties);
}

}  // namespace

absl::Status WriteCache(const std::filesystem::path& path, const CachedLog& cached, int threads) {
  const LogArrays& log = cached.log.arrays();
  Writer writer;
  writer(kCacheVersion);
  writer(cached.origin);
  LogReading reading = cached.reading;
  REEL_RETURN_IF_ERROR(Transfer(writer, reading));
  WriteArrays(log, writer);
  writer(log.dropped != nullptr);
  if (log.dropped != nullptr) WriteArrays(*log.dropped, writer);
  writer(log.features != nullptr);
  if (log.features != nullptr) WriteFeatures(*log.features, writer);
  writer(ChecksumOf(writer.pieces(), threads));
  return WriteFileAtomically(path, writer.pieces());
}

absl::StatusOr<std::optional<CachedLog>> ReadCache(const SharedArray<char>& bytes,
                                                   std::string_view origin, int threads) {
  absl::Status damaged = absl::DataLossError("the cache is damaged");
  Reader reader(bytes);
  if (reader.Number() != kCacheVersion || reader.PaddedText() != origin) {
    if (!reader.ok()) return damaged;
    return std::nullopt;
  }
  CachedLog cached = {.origin = std::string(origin)};
  if (!Transfer(reader, cached.reading).ok()) return damaged;
  LogArrays log = ReadArrays(reader);
  if (reader.Number() != 0) log.dropped = std::make_shared<const LogArrays>(ReadArrays(reader));
  if (reader.Number() != 0) log.features = ReadFeatures(reader, cached.reading.rules.keys.features);
  const int64_t checksum = reader.Number();
  if (!reader.ok() || reader.left() > 0) return damaged;
  const std::string_view summed(bytes->data(), bytes->size() - kWord);
  if (ChecksumOf({&summed, 1}, threads) != checksum || !IsSound(log, threads)) return damaged;
  if (log.dropped != nullptr &&
      (log.dropped->events.times->empty() || !IsSound(*log.dropped, threads)))
    return damaged;
  cached.log = Log(log);
  return cached;
}

}  // namespace reel::internal
