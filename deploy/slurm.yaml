# Slurm. Merge into ~/.config/dask/jobqueue.yaml, or pass this file: --cluster slurm.yaml
jobqueue:
  slurm:
    # One worker job.
    cores: 8
    processes: 8            # one per core
    memory: 16GB            # 2 GB per process
    walltime: "01:00:00"    # keep the quotes: YAML reads 1:00:00 as a number
    # queue: compute        # the partition
    # account: my-project
    # job-extra-directives: ["--qos=normal", "--exclusive"]
    # job-directives-skip: ["--mem"]         # where nodes are billed whole
    # job-script-prologue: ["module load python"]
    # interface: ib0                         # if nodes cannot reach the scheduler by host name
    # local-directory: $TMPDIR               # node-local space for what exceeds memory
    # log-directory: ~/latml-logs            # keeps the workers' logs
    # python: apptainer exec latml.sif python

    # Read by latml only.
    jobs: 2                 # worker jobs; one that ends is replaced
    # max-jobs: 20          # follow the load, from `jobs` up to this
    driver:                 # what differs for the job of `latml submit` or `--in-job`
      walltime: "12:00:00"
