"""Balancing by pressure stalls. The figures are percent of time."""

from trimtab.model.kinds.pressure import Stall
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    Stall.NODE_PRESSURE: (
        "{node} is under {resource} pressure (some {some}%[, full {full}%], spikes {spikes}%)"
    ),
    Stall.WORKLOAD_PRESSURE: (
        "{workload} on {node} is under {resource} pressure (some {some}%[, full {full}%], spikes {spikes}%)"
    ),
    Stall.PRESSURE_READING: (
        "The pressure on [{workload}][{node}] is: some {some}%[, full {full}%], spikes {spikes}%"
    ),
    Stall.PRESSURE_UNKNOWN: "The [{resources} ]pressure on [{workload}][{nodes}] is unknown",
    Stall.UNDER_PRESSURE: "{node} is under pressure too",
    Stall.PRESSURE_WILL_CHANGE: "The pressure on {node} is unknown after this plan's other moves",
    Stall.NOT_CLEARLY_LOWER: "The pressure on {node} is not clearly lower than on {source}",
    Stall.NO_TARGET: "No other node can take its load",
    Stall.NOTHING_CAN_LEAVE: "Nothing can leave it",
    Stall.NOTHING_RUNS: "No {WORKLOAD} runs there",
    Stall.NOT_TRIED: "It was not tried",
    Stall.JUST_MOVED: "This plan has only just moved it",
    Stall.DESPITE_PRESSURE: (
        "Load goes to {nodes} in spite of the pressure there, as no other node can take it"
    ),
    Stall.NO_PRESSURE_LIMITS: "balance.pressure has no limits for {resources}, so no load is moved",
    Stall.PRESSURE_EASED: "This eases the pressure on {nodes}",
    Stall.PRESSURE_STAYS: "{nodes} {nodes:stays/stay} under pressure",
    Stall.PRESSURE_WITHIN: "The {resources} pressure is within its limits",
}
