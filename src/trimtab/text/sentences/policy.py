"""Why a scaling policy decided on a count."""

from trimtab.model.kinds.policy import CountLimit, MissingData, RuleFault, RuleVerdict, TargetNeed
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    MissingData.QUERY_FAILED: "{query} failed",
    MissingData.QUERY_UNANSWERED: "No value was given for {query}",
    MissingData.QUERY_EMPTY: "{query} has no data",
    MissingData.QUERY_NAN: "{query} is NaN[ for {series}]",
    MissingData.QUERY_INFINITE: "{query} is infinite[ for {series}]",
    MissingData.QUERY_NOT_NUMERIC: "{query} is not a number",
    MissingData.SEVERAL_SERIES: ("{query} has {count} series", "Aggregate it to one"),
    MissingData.MEMBERS_UNREAD: "{variable} is unknown, as the nodes could not be read",
    MissingData.COUNT_UNREAD: "Its count could not be read",
    MissingData.NOTHING_REMOVED: "Nothing is removed while data is missing",
    MissingData.COUNTS_AS_IDLE: "That counts as idle",
    RuleVerdict.RULE_KEEPS: "The rule keeps {wanted}",
    RuleVerdict.RULE_ASKS: "The rule asks for {wanted}",
    RuleVerdict.RULE_DROPS: "The rule drops {nodes}",
    RuleVerdict.RULE_DROPS_NONE: "The rule drops no node that can go",
    RuleVerdict.DROPS_IGNORED: (
        "Ignored {entries} in m_nodes_todrop",
        "Name exactly one known node of {group} in each entry",
    ),
    RuleFault.RULE_RAISED: "The rule failed[ on line {line}]",
    RuleFault.RULE_TOO_SLOW: "The rule ran for longer than the limit of {seconds:duration}",
    RuleFault.RULE_TOO_LARGE: (
        "The rule needs more than {memory:bytes} of memory, or prints more than {printed:bytes}"
    ),
    RuleFault.SANDBOX_FAILED: "The rule's sandbox failed",
    RuleFault.OUTPUT_TOO_LONG: (
        "The rule made {variable} longer than the limit of {most} characters, written out"
    ),
    RuleFault.OUTPUT_NOT_PLAIN: (
        "The rule set {variable} to a value that cannot be kept",
        "Use None, numbers and text, in at most {most} levels of lists, tuples, sets and dicts",
    ),
    RuleFault.COUNT_NOT_A_NUMBER: "The rule set {variable} to {written}, which is not a finite number",
    RuleFault.DROPS_NOT_A_LIST: "The rule must set m_nodes_todrop to a list of nodes' names or addresses",
    TargetNeed.TARGET_NEEDS: (
        "{query} is {value:figure}[ and is expected to reach {forecast:figure}], which needs {wanted}"
    ),
    TargetNeed.TARGET_MET: "{query} is {value:figure}, which is within tolerance",
    TargetNeed.ONLY_SCHEDULES: "The target has schedules and no query",
    TargetNeed.NEED_TOO_RECENT: "The need has not yet lasted {seconds:duration}",
    TargetNeed.GROWTH_PACED: "At most {most} may be added in {seconds:duration}",
    TargetNeed.SHRINKING_PACED: "At most {most} may be removed in {seconds:duration}",
    CountLimit.AT_MINIMUM: "The minimum is {minimum}[, with a schedule open until {until:time}]",
    CountLimit.AT_MAXIMUM: "The maximum is {maximum}[, with a schedule open until {until:time}]",
    CountLimit.ONLY_LIMITS: "It has no rule or target, and is only kept from {minimum} to {maximum}",
}
