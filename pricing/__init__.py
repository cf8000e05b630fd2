"""From fields to a floor: the model folder, the embedded engine, curves and the policy."""
