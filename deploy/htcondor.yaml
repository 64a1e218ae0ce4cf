# HTCondor. Merge into ~/.config/dask/jobqueue.yaml, or pass this file: --cluster htcondor.yaml
# slurm.yaml shows the keys that all batch systems share.
# Jobs must share a file system with the submit node: they read credentials, data and checkpoints.
jobqueue:
  htcondor:
    cores: 1
    memory: 2GB
    disk: 1GB
    job-extra-directives:
      should_transfer_files: "NO"
      getenv: PATH, HOME
      # +MaxRuntime: 3600   # the name of the wall time differs between sites

    jobs: 8
