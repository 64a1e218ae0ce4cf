# PBS. Merge into ~/.config/dask/jobqueue.yaml, or pass this file: --cluster pbs.yaml
# slurm.yaml shows the keys that all batch systems share.
jobqueue:
  pbs:
    cores: 8
    processes: 8
    memory: 16GB
    walltime: "01:00:00"
    # queue: workq
    # account: my-project
    # resource-spec: nodes=1:ppn=8,mem=16gb  # Torque; the default is select=1:ncpus=...:mem=...
    # job-extra-directives: ["-V"]           # pass on the environment

    jobs: 2
    driver:
      walltime: "12:00:00"
      # resource-spec: nodes=1:ppn=1,mem=8gb

    # For --single-job on several nodes: request them, and name a command that runs
    # its arguments once on each.
    # resource-spec: select=4:ncpus=8:mem=16gb
    # launcher: mpiexec -ppn 1
