// What SIGKILL leaves, at every moment. The program is halted at each of its system calls, and its
// directory is copied whenever that has changed: the copy is what a kill would have left there.
#include <csignal>
#include <set>

#include <sys/ptrace.h>
#include <sys/wait.h>

#include "reel/core/internal/status.h"
#include "reel/tests/cli/program.h"
#include "reel/train/run.h"

namespace reel {
namespace {

namespace fs = std::filesystem;
using internal::Text;

// Of all that is in it, but the hidden copies that no name leads to yet.
std::set<std::string> StateOf(const fs::path& directory) {
  std::set<std::string> state;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(directory, error); entry != end(entry); ++entry) {
    if (entry.depth() > 0) entry.disable_recursion_pending();
    if (entry->path().filename() == "link") continue;
    state.insert(entry->path().string() + " " + fs::read_symlink(*entry, error).string() + " " +
                 std::to_string(entry->file_size(error)));
  }
  return state;
}

class KillTest : public ProgramTest {
 protected:
  // The copies of `run`, in order.
  std::vector<std::string> Remains(const std::string& arguments) const {
    const pid_t process = Start(arguments, "kill -STOP $$;");
    int status = 0;
    waitpid(process, &status, WUNTRACED);
    const bool traced = ptrace(PTRACE_SEIZE, process, nullptr, nullptr) == 0;
    kill(process, traced ? SIGCONT : SIGKILL);
    std::vector<std::string> copies;
    for (std::set<std::string> state; waitpid(process, &status, 0) == process && WIFSTOPPED(status);
         ptrace(PTRACE_SYSCALL, process, nullptr, nullptr)) {
      if (const auto now = StateOf(Path("run")); std::exchange(state, now) == now) continue;
      copies.push_back("killed" + std::to_string(copies.size()));
      fs::copy(Path("run"), Path(copies.back()),
               fs::copy_options::recursive | fs::copy_options::copy_symlinks);
    }
    return copies;
  }

  // Empty if there is no such file.
  std::string Read(const std::string& directory, const std::string& name) const {
    const std::string path = Path(directory + "/" + name);
    return fs::exists(path) ? Contents(path) : "";
  }

  // What a reader finds in each file of a run or a sweep.
  std::map<std::string, std::string> Visible(const std::string& directory) const {
    std::map<std::string, std::string> files;
    for (const std::string& name : Files(directory)) {
      if (fs::is_regular_file(Path(directory) + "/" + name)) files[name] = Read(directory, name);
    }
    return files;
  }

  void ExpectNoLinks(const std::string& directory) const {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(Path(directory)))
      EXPECT_FALSE(entry.is_symlink()) << entry.path();
  }

  void ExpectResumesToTheSame(const std::string& command, const std::string& copy) const {
    const Finished resumed = Reel(command + " --resume output=" + copy);
    ASSERT_EQ(resumed.status, 0) << resumed.err;
    EXPECT_TRUE(Read(copy, kModelFile) == Read("run", kModelFile));
    EXPECT_EQ(StateOf(Path(copy)).size(), StateOf(Path("run")).size());
    ExpectNoLinks(copy);
  }
};

TEST_F(KillTest, OverwritingLeavesOneRunOrTheOther) {
  ASSERT_EQ(Reel("train tiny.yaml threads=1").status, 0);
  Write("run/notes.txt", "mine");
  const auto old_run = Visible("run");
  const std::string command = "train tiny.yaml threads=1 train.seed=2";
  const std::vector<std::string> copies = Remains(command + " --overwrite");
  if (copies.empty()) GTEST_SKIP() << "processes cannot be traced here";
  ASSERT_THAT(Read("run", kConfigFile), HasSubstr("seed: 2"));

  bool switched = false;
  for (const std::string& copy : copies) {
    SCOPED_TRACE(copy);
    if (!switched && Visible(copy) == old_run) {
      EXPECT_THAT(Reel("train tiny.yaml output=" + copy).err, HasSubstr("not empty"));
      EXPECT_TRUE(Visible(copy) == old_run);
      ExpectNoLinks(copy);
      continue;
    }
    switched = true;
    // Until the refit ends, the model is the one that was measured.
    EXPECT_TRUE(Read(copy, kModelFile) == Read("run", kModelFile) ||
                Read(copy, kModelFile) == Read("run", kEvaluatedFile));
    for (const char* name : {kConfigFile, "notes.txt"})
      EXPECT_TRUE(Read(copy, name) == Read("run", name)) << name;
    EXPECT_FALSE(Read(copy, kCheckpointFile) == old_run.at(kCheckpointFile));
    for (const char* name : {kEvaluatedFile, kReportFile, kMetricsFile})
      EXPECT_TRUE(Read(copy, name).empty() || Read(copy, name) == Read("run", name)) << name;
    ExpectResumesToTheSame(command, copy);
  }
  EXPECT_TRUE(switched);
}

TEST_F(KillTest, ARunResumesFromAnyMomentBeforeItsFirstCheckpointToo) {
  const std::string command = "train tiny.yaml threads=1 train.eval_every=1";
  const std::vector<std::string> copies = Remains(command + " --resume");
  if (copies.empty()) GTEST_SKIP() << "processes cannot be traced here";
  int with_only_a_model = 0;
  for (const std::string& copy : copies) {
    SCOPED_TRACE(copy);
    if (!Read(copy, kModelFile).empty() && Read(copy, kCheckpointFile).empty()) {
      ++with_only_a_model;
      EXPECT_EQ(Reel(Text(command, " --resume train.seed=2 output=", copy)).status, 2);
    }
    ExpectResumesToTheSame(command, copy);
  }
  EXPECT_GT(with_only_a_model, 0);
}

TEST_F(KillTest, ASweepKeepsItsTableWithItsBestAndLeavesNoDraft) {
  const std::string command = "sweep tiny.yaml threads=1 train.epochs=1 sweep.grid.train.lr=";
  ASSERT_EQ(Reel(command + "0.25").status, 0);
  const std::vector<std::string> copies = Remains(command + "0.03125 --overwrite");
  if (copies.empty()) GTEST_SKIP() << "processes cannot be traced here";
  for (const std::string& copy : copies) {
    SCOPED_TRACE(copy);
    for (const std::string rate : {"0.25", "0.03125"}) {
      EXPECT_EQ(Read(copy, "results.csv").find("finished," + rate) == std::string::npos,
                Read(copy, "best.yaml").find("lr: " + rate) == std::string::npos);
    }
    ASSERT_EQ(Reel(Text(command, "0.03125 --resume output=", copy)).status, 0);
    EXPECT_THAT(Files(copy), ElementsAre("best.yaml", "results.csv", "runs"));
    EXPECT_THAT(Files(copy + "/runs"), Each(::testing::EndsWith(".json")));
  }
}

}  // namespace
}  // namespace reel
