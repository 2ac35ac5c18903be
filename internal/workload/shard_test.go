package workload

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/scenario"
)

func TestShardFromEnvironment(t *testing.T) {
	const job = "SLURM_JOB_ID=7 SLURM_PROCID=1 SLURM_NTASKS=4 "
	for environment, want := range map[string]string{
		"":                               "{0 0}",
		"PMI_RANK=2 PMI_SIZE=3":          "{2 3}",
		"PMI_RANK=3 PMI_SIZE=3":          "error",
		job + "SLURM_STEP_ID=0":          "{1 4}",
		job:                              "{0 0}", // the batch script itself
		job + "SLURM_STEP_ID=4294967290": "{0 0}", // the shell of salloc
		job + "SLURM_STEP_ID=0 OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8": "{5 8}",
	} {
		shard, _, err := ShardFromEnvironment(func(name string) string {
			_, rest, _ := strings.Cut(environment, name+"=")
			value, _, _ := strings.Cut(rest, " ")
			return value
		})
		if got := fmt.Sprintf("{%d %d}",
			shard.Index, shard.Count); (err != nil) != (want == "error") || err == nil && got != want {
			t.Errorf("%s: %s, %v", environment, got, err)
		}
	}
}

func TestSharesAddUp(t *testing.T) {
	for count := 1; count < 9; count++ {
		for total := 1; total < 30; total++ {
			sum := 0
			for index := range count {
				sum += scenario.Shard{Index: index, Count: count}.Share(total)
			}
			if sum != max(total, count) {
				t.Errorf("%d shards take %d of %d", count, sum, total)
			}
		}
	}
}

func FuzzParseShard(f *testing.F) {
	f.Add("1/2")
	f.Fuzz(func(t *testing.T, text string) {
		var s scenario.Shard
		if err := s.UnmarshalText([]byte(text)); err == nil && (s.Index < 0 || s.Index >= s.Count) {
			t.Errorf("%+v", s)
		}
	})
}
