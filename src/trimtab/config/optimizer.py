"""`scaling.optimizer.prefixes`, which loading a policy needs."""

from trimtab.config.values import Name, Section


class OptimizerPrefixes(Section):
    """How a policy's names for the advisor start. The last three follow `target`."""

    init: Name = "m_opt_init_"
    input: Name = "m_opt_input_"
    target: Name = "m_opt_target_"
    target_query: Name = "query_"
    target_minth: Name = "minth_"
    target_maxth: Name = "maxth_"
