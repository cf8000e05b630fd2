"""From a model's curves to a floor: the policy, guardrails, arms and drift."""
