#include "reel/data/internal/json_line.h"

#include <vector>

#include <nlohmann/json.hpp>

#include "reel/core/internal/status.h"

namespace reel::internal {
namespace {

using nlohmann::json;

class Flattener final : public json::json_sax_t {
 public:
  explicit Flattener(absl::FunctionRef<void(const std::string&, std::string_view)> visit)
      : visit_(visit) {}

  const std::string& flaw() const { return flaw_; }

  bool null() override { return Value(""); }
  bool boolean(bool value) override { return Value(value ? "true" : "false"); }
  bool number_integer(int64_t value) override { return Value(std::to_string(value)); }
  bool number_unsigned(uint64_t value) override { return Value(std::to_string(value)); }
  bool number_float(double /*value*/, const std::string& digits) override { return Value(digits); }
  bool string(std::string& text) override { return Value(text); }
  bool binary(json::binary_t& /*bytes*/) override { return Value(kNotAValue); }

  bool start_object(size_t /*size*/) override {
    return (starts_.empty() || Value(kNotAValue)) && Descend();
  }
  bool key(std::string& key) override {
    constexpr size_t kLongestName = 256;
    name_.resize(starts_.back());
    if (starts_.size() > 1) name_ += '.';
    name_.append(key, 0, kLongestName);
    return true;
  }
  bool end_object() override {
    name_.resize(starts_.back());
    starts_.pop_back();
    return true;
  }
  bool start_array(size_t /*size*/) override {
    const bool allowed = Value(kNotAValue) && Descend();
    ++open_arrays_;
    return allowed;
  }
  bool end_array() override {
    --open_arrays_;
    return end_object();
  }

  bool parse_error(size_t position, const std::string& token,
                   const json::exception& /*error*/) override {
    return Refuse(Text("not valid JSON at character ", position, ", near ", Quoted(token)));
  }

 private:
  bool Value(std::string_view text) {
    if (starts_.empty()) return Refuse("expected a JSON object, as in {\"user\": ...}");
    if (open_arrays_ == 0) visit_(name_, text);
    return true;
  }

  bool Descend() {
    starts_.push_back(name_.size());
    return starts_.size() <= kMostJsonNesting ||
           Refuse(Text("the JSON is nested deeper than the limit of ", kMostJsonNesting));
  }

  bool Refuse(std::string flaw) {
    flaw_ = std::move(flaw);
    return false;
  }

  absl::FunctionRef<void(const std::string&, std::string_view)> visit_;
  std::string name_;
  // The length of name_ at the start of each open object or array.
  std::vector<size_t> starts_;
  int open_arrays_ = 0;
  std::string flaw_;
};

}  // namespace

std::string VisitMembers(std::string_view line,
                         absl::FunctionRef<void(const std::string&, std::string_view)> visit) {
  // The parser would take a zero byte for the end of the line.
  if (line.find('\0') != std::string_view::npos) return "found a zero byte";
  Flattener flattener(visit);
  json::sax_parse(line, &flattener);
  return flattener.flaw();
}

}  // namespace reel::internal
