"""The console: a workdir's runs, gates, pipelines, evals and memories, in a browser or in a cell."""
