"""The build, stage by stage: plan the jobs, run them, assemble the package, publish it."""
