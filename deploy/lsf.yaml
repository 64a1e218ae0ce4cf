# LSF. Merge into ~/.config/dask/jobqueue.yaml, or pass this file: --cluster lsf.yaml
# slurm.yaml shows the keys that all batch systems share.
jobqueue:
  lsf:
    cores: 8
    processes: 8
    memory: 16GB
    walltime: "01:00"       # hours and minutes
    lsf-units: mb           # your site's LSF_UNIT_FOR_LIMITS
    # queue: normal
    # project: my-project
    # use-stdin: false      # if your site wants `bsub script` and not `bsub < script`

    jobs: 2
    driver:
      walltime: "12:00"
