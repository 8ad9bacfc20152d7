#!/bin/bash
# A sweep as a job array, numbered from 0 with no gaps, and then a job that gathers its cells.
#   sbatch --array=0-19 benchmarks/hpc/sweep.sbatch results.csv grid.toml TABLE --label COLUMN
# Submit it again to run only the cells that failed or were cut off.
#SBATCH --job-name=labelgraph-sweep
#SBATCH --array=0-9
#SBATCH --cpus-per-task=4
#SBATCH --mem=8G
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

export NUMBA_CACHE_DIR=${NUMBA_CACHE_DIR:-$HOME/.cache/labelgraph-numba}
output=$1
shift

if [[ -z $SLURM_ARRAY_TASK_ID ]]; then
    echo "This script must run as a job array." >&2
    exit 2
fi
if ((SLURM_ARRAY_TASK_ID == 0 && ${SLURM_RESTART_COUNT:-0} == 0)); then
    # The arguments reach the job as arguments, never as shell text.
    printf '#!/bin/sh\nexec "$@"\n' | sbatch --job-name=labelgraph-gather --time=00:30:00 \
        ${SLURM_JOB_PARTITION:+--partition="$SLURM_JOB_PARTITION"} \
        ${SLURM_JOB_ACCOUNT:+--account="$SLURM_JOB_ACCOUNT"} \
        ${SLURM_MEM_PER_NODE:+--mem="$SLURM_MEM_PER_NODE"} \
        --dependency="afterany:$SLURM_ARRAY_JOB_ID" \
        /dev/stdin labelgraph sweep "$@" --gather --output "$output"
fi
exec labelgraph sweep "$@" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
