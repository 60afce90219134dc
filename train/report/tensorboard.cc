// The file is a run of records: a length, its checksum, that many bytes, and theirs. The bytes are
// an Event of TensorFlow's event.proto. Reel writes six fields of three messages, which does not
// warrant a dependency on protobuf.
#include "reel/train/report/tensorboard.h"

#include <bit>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <utility>

#include <unistd.h>

#include "reel/core/internal/bytes.h"
#include "reel/core/internal/file.h"
#include "reel/core/internal/status.h"

namespace reel::internal {
namespace {

constexpr std::string_view kNameStart = "events.out.tfevents.";
constexpr std::string_view kNameEnd = ".reel";
constexpr const char* kLossTag = "train/loss";
constexpr const char* kRateTag = "train/learning_rate";

// The numbers of fields in Event, Summary and Summary.Value.
constexpr int kWallTime = 1;
constexpr int kStep = 2;
constexpr int kFileVersion = 3;
constexpr int kSummary = 5;
constexpr int kSummaryValue = 1;
constexpr int kTag = 1;
constexpr int kSimpleValue = 2;

enum class Wire : uint8_t { kVarint = 0, kEightBytes = 1, kSized = 2, kFourBytes = 5 };

std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value > 127; value /= 128) bytes += static_cast<char>(128 + value % 128);
  return bytes + static_cast<char>(value);
}

std::string Field(int number, Wire wire, const std::string& bytes) {
  return Varint(8 * number + static_cast<int>(wire)) +
         (wire == Wire::kSized ? Varint(bytes.size()) : "") + bytes;
}

// CRC-32C, rotated and offset as the record format has it.
std::string ChecksumOf(const std::string& bytes) {
  constexpr uint32_t kPolynomial = 0x82f63b78;
  constexpr uint32_t kOffset = 0xa282ead8;
  uint32_t crc = 0xffffffff;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * kPolynomial);
  }
  return BytesOf<uint32_t>(std::rotr(~crc, 15) + kOffset);
}

double UnixSeconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string Scalar(const std::string& tag, double value) {
  const std::string scalar =
      Field(kTag, Wire::kSized, tag) +
      Field(kSimpleValue, Wire::kFourBytes, BytesOf(static_cast<float>(value)));
  return Field(kSummary, Wire::kSized, Field(kSummaryValue, Wire::kSized, scalar));
}

}  // namespace

EventFile::EventFile(std::filesystem::path path)
    : path_(std::move(path)), file_(path_, std::ios::binary) {
  AddEvent(Field(kFileVersion, Wire::kSized, "brain.Event:2"), 0);
}

// TensorBoard reads a directory's files in order of name. In containers, process ids repeat.
std::string EventFile::NewNameIn(const std::filesystem::path& directory) {
  for (auto second = static_cast<int64_t>(UnixSeconds());; ++second) {
    std::string name = Text(kNameStart, second, ".", getpid(), kNameEnd);
    if (!Exists(directory / name)) return name;
  }
}

bool EventFile::HasItsName(std::string_view name) {
  return name.starts_with(kNameStart) && name.ends_with(kNameEnd) &&
         name.find_first_not_of("0123456789.", kNameStart.size()) + kNameEnd.size() ==
             name.size() + 1;
}

bool EventFile::HasStartOf(std::string_view contents, const Curves& curves) {
  const auto has = [&](const char* tag, double value) {
    return contents.find(Scalar(tag, value)) != std::string_view::npos;
  };
  return !curves.loss.empty() && has(kLossTag, curves.loss.front().loss) &&
         has(kRateTag, curves.loss.front().learning_rate);
}

void EventFile::Add(const Curves& curves) {
  for (; loss_points_ < curves.loss.size(); ++loss_points_) {
    const LossPoint& point = curves.loss[loss_points_];
    AddEvent(Scalar(kLossTag, point.loss), point.step);
    AddEvent(Scalar(kRateTag, point.learning_rate), point.step);
  }
  for (; validation_points_ < curves.validation.size(); ++validation_points_) {
    const ValidationPoint& point = curves.validation[validation_points_];
    Add("validation", point.metrics, point.step);
  }
}

void EventFile::Add(std::string_view part, const Metrics& metrics, int64_t step) {
  for (const Metric& metric : metrics.all) {
    if (!std::isnan(metric.value))
      AddEvent(Scalar(Text(part, "/", metric.Key()), metric.value), step);
  }
}

void EventFile::Add(const Evaluation& evaluation, int64_t step) {
  Add("test", evaluation.test, step);
  Add("test_means", evaluation.means, step);
  for (const LabelResult& label : evaluation.labels) {
    for (const auto& [whose, figures] :
         {std::pair("model", &label.model), {"means", &label.means}}) {
      for (const CalibrationBin& bin : figures->calibration)
        AddEvent(Scalar(Text("calibration/", label.name, "/", whose), bin.observed),
                 std::llround(1e6 * bin.predicted));
    }
  }
}

absl::Status EventFile::Flush() {
  if (unwritten_.empty() || file_ << std::exchange(unwritten_, "") << std::flush)
    return absl::OkStatus();
  return FileError(path_, "write", errno);
}

void EventFile::AddEvent(const std::string& content, int64_t step) {
  const std::string event = Field(kWallTime, Wire::kEightBytes, BytesOf(UnixSeconds())) +
                            Field(kStep, Wire::kVarint, Varint(step)) + content;
  const std::string length = BytesOf<uint64_t>(event.size());
  unwritten_ += length + ChecksumOf(length) + event + ChecksumOf(event);
}

}  // namespace reel::internal
