"""`mccmon run`: the thin shell of threads, signals and logs around the tasks."""
