// An experiment's stored power estimate, as JSON, or null.
OPTIONAL MATCH (experiment:Experiment {name: $name})
RETURN experiment.power
