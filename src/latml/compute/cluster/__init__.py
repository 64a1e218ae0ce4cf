"""A private Dask cluster: one service process that runs the scheduler and keeps its workers."""
