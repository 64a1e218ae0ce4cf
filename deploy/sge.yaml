# Grid Engine. Merge into ~/.config/dask/jobqueue.yaml, or pass this file: --cluster sge.yaml
# slurm.yaml shows the keys that all batch systems share.
jobqueue:
  sge:
    # These size the workers but request nothing: say the same in your site's terms below.
    cores: 1
    memory: 2GB
    walltime: "01:00:00"
    # resource-spec: m_mem_free=2G
    # job-extra-directives: ["-pe smp 8", "-V"]   # with cores: 8
    # queue: all.q
    # project: my-project

    jobs: 8
    driver:
      walltime: "12:00:00"
      # resource-spec: m_mem_free=8G
      # job-extra-directives: ["-V"]
