// The program on two CPU ranks.
#include <csignal>

#include "reel/tests/cli/program.h"
#include "reel/tests/paths.h"
#include "reel/train/checkpoint.h"

namespace reel {
namespace {

class MpirunTest : public ProgramTest {
 protected:
  void SetUp() override {
    if (MpirunCommand().empty()) GTEST_SKIP() << "It needs Open MPI";
  }

  // Each rank leaves its process id in a file.
  pid_t StartRanks(int ranks, const std::string& arguments) const {
    return Start("train tiny.yaml loss.negatives.count=10 " + arguments, "",
                 MpirunCommand() + " -np " + std::to_string(ranks) +
                     R"( sh -c 'echo $$ >rank$OMPI_COMM_WORLD_RANK; exec "$0" "$@"')");
  }

  // Signals rank 1 of a long run, once that has saved a checkpoint.
  Finished Interrupt(int signal) const {
    const pid_t job = StartRanks(2, kLongRun + std::string(" train.checkpoint_every=0"));
    Await(job, [&] { return ReadCheckpoint(Path("run/checkpoint.safetensors")).ok(); });
    kill(std::stoi(Contents(Path("rank1"))), signal);
    return Wait(job);
  }

  static constexpr const char* kLongRun = "train.epochs=60 train.eval_every=30";
};

TEST_F(MpirunTest, OneRankSpeaksAndWrites) {
  const Finished together = Wait(StartRanks(2, ""));
  ASSERT_EQ(together.status, 0) << together.err;
  EXPECT_THAT(together.err, AllOf(HasSubstr("on each of 2 ranks"),
                                  HasSubstr("softmax is sampled, with 10 negatives")));
  EXPECT_THAT(Contents(Path("run/metrics.json")), HasSubstr(R"("ranks": 2)"));

  const Finished alone = Reel("train tiny.yaml output=alone");
  EXPECT_THAT(alone.err, HasSubstr("softmax is full"));
  EXPECT_EQ(Files("run").size(), Files("alone").size());
  EXPECT_EQ(std::ranges::count(together.out + together.err, '\n'),
            std::ranges::count(alone.out + alone.err, '\n'));
  const std::string table = Reel("evaluate run").out;
  EXPECT_THAT(together.out, StartsWith(table));
  EXPECT_EQ(Wait(Start("evaluate run", "", MpirunCommand() + " -np 2")).out, table);
}

// mpirun serves PMIx as `srun --mpi=pmix` does, so with Slurm's variables for its own it plays
// that.
TEST_F(MpirunTest, TheTasksOfSrunAreRanks) {
  const Finished together =
      Wait(Start("train tiny.yaml", "",
                 MpirunCommand() + " -np 2 env -u OMPI_COMM_WORLD_SIZE SLURM_STEP_NUM_TASKS=2"));
  ASSERT_EQ(together.status, 0) << together.err;
  EXPECT_THAT(Contents(Path("run/metrics.json")), HasSubstr(R"("ranks": 2)"));
}

TEST_F(MpirunTest, BadInputIsReportedOnce) {
  for (const auto& [arguments, cause] :
       {std::pair("train.epoch=1", "train.epochs"), {"data.path=-", "not standard input"}}) {
    const Finished refused = Wait(StartRanks(2, arguments));
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err,
                AllOf(StartsWith("reel: "), HasSubstr(cause), Not(HasSubstr("\nreel: "))));
  }
}

TEST_F(MpirunTest, ADeadRankEndsTheJobAndResumingIsExact) {
  const Finished killed = Interrupt(SIGKILL);
  EXPECT_NE(killed.status, 0);
  EXPECT_THAT(killed.err, HasSubstr("rank 1"));
  const Finished resumed = Wait(StartRanks(2, kLongRun + std::string(" --resume")));
  ASSERT_EQ(resumed.status, 0) << resumed.err;
  EXPECT_THAT(resumed.err, HasSubstr("Resuming after step"));
  ASSERT_EQ(Wait(StartRanks(2, kLongRun + std::string(" output=unbroken"))).status, 0);
  EXPECT_TRUE(Contents(Path("run/model.safetensors")) ==
              Contents(Path("unbroken/model.safetensors")));
}

TEST_F(MpirunTest, ASignalToOneStopsAllAndAnotherNumberResumes) {
  const Finished stopped = Interrupt(SIGTERM);
  EXPECT_EQ(stopped.status, 1);
  EXPECT_THAT(stopped.err, HasSubstr("--resume goes on"));
  std::filesystem::copy(Path("run"), Path("alone"));
  const Finished three = Wait(StartRanks(3, kLongRun + std::string(" --resume")));
  const Finished one = Reel("train tiny.yaml loss.negatives.count=10 --resume output=alone " +
                            std::string(kLongRun));
  for (const Finished& resumed : {three, one}) {
    ASSERT_EQ(resumed.status, 0) << resumed.err;
    EXPECT_THAT(resumed.err, AllOf(HasSubstr("comes from CPU"), HasSubstr("Resuming after step")));
  }
  // Each has seen every batch once.
  const TrainingPosition of_three =
      Must(ReadCheckpoint(Path("run/checkpoint.safetensors"))).position;
  const TrainingPosition of_one =
      Must(ReadCheckpoint(Path("alone/checkpoint.safetensors"))).position;
  EXPECT_EQ(of_three.tokens, of_one.tokens);
  EXPECT_LT(of_three.steps, of_one.steps);
}

}  // namespace
}  // namespace reel
