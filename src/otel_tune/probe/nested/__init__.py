"""The watcher: our code in each Ray worker that runs a trial's tasks or actors, to any depth."""
