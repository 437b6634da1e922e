"""What is wrong with a cluster as it stands."""

from trimtab.model.kinds.problems import Wrong
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    Wrong.ON_DRAINED_NODE: "It is on {node}, which is in maintenance",
    Wrong.ON_FAILED_NODE: "It is on {node}, which has failed",
    Wrong.OVER_LIMIT: "{node} is {excess:amount} over its limit of {mode} {resource}",
    Wrong.MISPLACED: "It does not belong on {node}",
    Wrong.NOT_PREFERRED: "{node} is not one of its preferred nodes",
    Wrong.RULE_VIOLATED: "Rule {rule} is violated",
    Wrong.MEMBERS_SPLIT: "Its members are split over {domains}",
    Wrong.MEMBERS_CROWDED: "{workloads} share {domain}",
    Wrong.MEMBERS_SKEWED: (
        "{domain} has {most} of its members and the emptiest {least}, but max_skew is {max_skew}"
    ),
    Wrong.MEMBERS_NOT_NEAR: "{workloads} should be near a partner[: {others:or}]",
    Wrong.MEMBERS_TOO_NEAR: "{workloads} should be apart from {others:or}",
    Wrong.IMBALANCE: (
        "{resource:title} spread is {spread} points ({fullest} {highest:percent}, {emptiest} "
        "{lowest:percent}), above the tolerance of {tolerance}"
    ),
    Wrong.OVERLOADED: "{node} is overloaded, with {resource} at {load:percent}",
    Wrong.OVERLOAD_EXPECTED: "{node} is expected to be overloaded, with {resource} at {load:percent}",
    Wrong.WOULD_OVERLOAD: "It would take {resource} on {node} from {before:percent} to {after:percent}",
}
