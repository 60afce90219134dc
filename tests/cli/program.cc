#include "reel/tests/cli/program.h"

#include <thread>

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "reel/tests/paths.h"

namespace reel {

ProgramTest::ProgramTest() {
  Write("tiny.yaml", R"(
output: run
device: cpu
data: {path: log.csv}
model: {dim: 16, blocks: 1, max_len: 10}
train: {epochs: 2, batch_tokens: 200}
)");
  Write("log.csv", Reel("generate users=50 items=40 max_len=15").out);
}

pid_t ProgramTest::Start(const std::string& arguments, const std::string& setup,
                         const std::string& launcher) const {
  std::array<std::string, 3> words = {
      "sh", "-c",
      "cd '" + Path("") + "' && exec >.out$$ 2>.err$$ </dev/null; " + setup + " exec " + launcher +
          " '" + ProgramPath() + "' " + arguments};
  const std::array<char*, 4> argv = {words[0].data(), words[1].data(), words[2].data(), nullptr};
  pid_t process = 0;
  Require(posix_spawnp(&process, "sh", nullptr, nullptr, argv.data(), environ) == 0, "Start",
          "no shell");
  return process;
}

void ProgramTest::Await(pid_t process, const std::function<bool()>& done) {
  siginfo_t ended{};
  while (!done() && waitid(P_PID, process, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
         ended.si_pid == 0)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

Finished ProgramTest::Wait(pid_t process) const {
  int status = 0;
  waitpid(process, &status, 0);
  const std::string number = std::to_string(process);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status),
          Contents(Path(".out" + number)), Contents(Path(".err" + number))};
}

void ProgramTest::ExpectRefused(const std::string& arguments, const std::string& cause) const {
  const Finished finished = Reel(arguments);
  EXPECT_EQ(finished.status, 2) << arguments;
  EXPECT_EQ(finished.out, "");
  const size_t last_line = finished.err.rfind('\n', finished.err.size() - 2) + 1;
  EXPECT_THAT(finished.err.substr(last_line), AllOf(StartsWith("reel: "), HasSubstr(cause)))
      << finished.err;
}

std::vector<std::string> ProgramTest::Files(std::string_view directory) const {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(Path(directory)))
    names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

}  // namespace reel
