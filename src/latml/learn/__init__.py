"""Learners: models that predict a batch of targets from inputs."""
