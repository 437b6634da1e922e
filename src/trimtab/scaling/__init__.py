"""Scaling policies, and what one round of a policy decides. Nothing here reads a clock or a server.

    policy = loader.load_policy(content, source)
    state = state.restored(policy, saved)              # fresh, unless it was saved by this very policy
    state = state.with_alerts(policy, state, notices)  # whenever Alertmanager calls
    inputs = decision.Inputs(...)                      # answers to policy.asked; counts; members
    decisions, state = rounds.decide(policy, state, inputs, ruling.Helpers(sandbox))
    state = state.carried_out(state, decision, count)  # where less was done than decided
    saved = state.stored(state)

`rounds.decide_nodes` and `rounds.decide_services` are the two halves of `decide`, for a caller that acts
between them.
"""
