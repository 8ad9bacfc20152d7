#!/bin/bash
# One large fit that requeues itself before its time limit, and resumes from its checkpoint.
#   sbatch benchmarks/hpc/fit.sbatch TABLE --label COLUMN --output OUT.csv
#SBATCH --job-name=labelgraph-fit
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

export NUMBA_CACHE_DIR=${NUMBA_CACHE_DIR:-$HOME/.cache/labelgraph-numba}

# Slurm signals only this shell, which passes the signal on.
trap 'out_of_time=1; kill -USR1 "$program"' USR1
# A requeued job keeps its id, and so its checkpoint, unless the arguments name another.
[[ " $*" == *" --checkpoint"[\ =]* ]] || set -- --checkpoint "checkpoint-$SLURM_JOB_ID" "$@"
labelgraph fit "$@" &
program=$!
wait "$program"
status=$?

if [[ $out_of_time ]]; then
    # The trap cut the first wait short.
    wait "$program"
    status=$?
    # 138 is a signal that came before the program had set its handler.
    if ((status == 75 || status == 138)); then
        scontrol requeue "$SLURM_JOB_ID"
    fi
fi
exit "$status"
