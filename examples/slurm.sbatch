#!/bin/bash
# Runs a sweep or a Tune script on Ray, over as many Slurm allocations as it takes:
#   sbatch --gpus-per-node=4 slurm.sbatch dabo run sweep.yaml --address auto
#   sbatch --gpus-per-node=4 slurm.sbatch python tune_model.py
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append

# Three minutes before the time limit. On SIGUSR1, Tune saves the run and ends it.
trap 'out_of_time=1; [ -z "$driver" ] || kill -USR1 "$driver"' USR1

# This script runs on the first node. The port differs by job, since jobs may share a node.
port=$((20000 + SLURM_JOB_ID % 10000))
address=$(sinfo --noheader --nodes="$SLURMD_NODENAME" --format=%o | head -n 1):$port

start_ray() { # NODE OPTIONS...
    # With this job name, Lightning does not take a trial for one rank of the whole job.
    srun --nodes=1 --ntasks=1 --nodelist="$1" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
        env SLURM_JOB_NAME=bash ray start "${@:2}" --block --disable-usage-stats \
        --num-cpus="$SLURM_CPUS_PER_TASK" --dashboard-agent-listen-port=0 \
        --min-worker-port=0 --max-worker-port=0
}

start_ray "$SLURMD_NODENAME" --head --port="$port" --include-dashboard=false &
head=$!
until ray status --address="$address" &> /dev/null; do
    kill -0 "$head" || exit 1
    sleep 2
done
for node in $(scontrol show hostnames "$SLURM_JOB_NODELIST"); do
    [ "$node" = "$SLURMD_NODENAME" ] || start_ray "$node" --address="$address" &
done

if [ -z "$out_of_time" ]; then
    RAY_ADDRESS=$address "$@" &
    driver=$!
    wait "$driver"
    status=$?
fi
if [ -n "$out_of_time" ]; then
    [ -z "$driver" ] || wait "$driver" # the signal cut the first wait short
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "${status:-0}" # Slurm then ends Ray
