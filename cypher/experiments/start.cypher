// Starts an experiment. It changes what is served, so the revision is incremented, which makes every process reload.
MATCH (graph:Graph {id: 'graphrec'})
SET graph.revision = graph.revision + 1
CREATE (:Experiment {name: $name, plan: $plan, power: $power, started: $time})
