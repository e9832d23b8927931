// Stores an experiment's power estimate, as JSON, unless it has one.
MATCH (experiment:Experiment {name: $name})
SET experiment.power = coalesce(experiment.power, $power)
