"""Plans with headroom as a goal: below the duties, above balance."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice

from trimtab.model.goal import Goal, Hold
from trimtab.model.wording import listed
from trimtab.planning.budget import fits
from trimtab.planning.failover.outage import Failure
from trimtab.planning.failover.rehearsal import as_drain
from trimtab.planning.failover.reserving import Reservations
from trimtab.planning.failover.stage import Stage
from trimtab.planning.failover.survey import Lack, smallest
from trimtab.planning.failover.telling import if_failed
from trimtab.planning.ordering import Schedule, order
from trimtab.planning.reachable import Solved
from trimtab.planning.scope import scoped

MOST_ROUNDS = 16
MOST_RESERVATIONS = 4  # searches with ever more room reserved, in one round
MOST_REHEARSALS = 3  # of one failure, in one round
MOST_FAILED_RESTORATIONS = 6  # in one round


@dataclass(frozen=True)
class Kept:
    solved: Solved
    lacks: Mapping[Failure, Lack]  # after the moves
    reasons: Mapping[str, str]  # of the moves that restore headroom
    above_balance: list[Failure]  # those whose headroom a more level cluster would have lost


def keep_headroom(start: Stage) -> Kept:
    """Each round depends on its stage alone, so once one finds nothing, so does the user's next plan."""
    keeper, stage = _Keeper(), start
    rounds: list[Schedule] = []
    for _ in range(MOST_ROUNDS):
        stages = keeper.advance(stage)
        rounds += [each.reached_by.schedule for each in stages]
        stage = stages[-1] if stages else stage
        finished = stage.reached_by.complete and not stage.headroom.lacks
        if not stages or finished or not start.effort.seconds():
            break
    start.effort.hurried |= bool(stages) and not finished and not start.effort.seconds()
    solved = replace(keeper.searches[0], schedule=_joined(start, rounds), over_budget=keeper.over_budget)
    return Kept(solved, stage.headroom.lacks, keeper.reasons, keeper.above_balance)


def _joined(start: Stage, rounds: list[Schedule]) -> Schedule:
    """If it can be done, a workload that several rounds move goes straight to its last node."""
    in_turn = Schedule([wave for each in rounds for wave in each.waves])
    if len(rounds) > 1:
        merged = order(start.snapshot, in_turn.destinations)
        if not merged.stuck and fits(start.snapshot, start.goal, merged.steps):
            return min(merged, in_turn, key=lambda each: each.cost(start.snapshot))
    return in_turn


class _Keeper:
    def __init__(self) -> None:
        self.searches: list[Solved] = []  # without regard to headroom, one for each round
        self.reasons: dict[str, str] = {}
        self.above_balance: list[Failure] = []
        self.over_budget = False

    def advance(self, stage: Stage) -> list[Stage]:
        """Meets duties, or restores headroom, or levels: the first for which there are moves."""
        only_duties = replace(stage.goal, balance=())
        # Before the search that may be thrown away, lest that one leave the duties no time.
        dutiful = stage.after(
            stage.search(stage.snapshot, only_duties) if stage.undone else Solved(Schedule())
        )
        self.searches.append(
            stage.search(stage.snapshot, stage.goal) if stage.goal.balance else dutiful.reached_by
        )
        wanted = stage.after(self.searches[-1]) if stage.goal.balance else dutiful
        self.over_budget, self.above_balance = wanted.reached_by.over_budget, stage.lost_in(wanted)
        # Balancing often restores headroom on its way, but must not spend the budget for that.
        may_level = not (stage.goal.has_budget and any(_curable(stage)))
        if dutiful.moves and stage.undone_in(dutiful) < stage.undone:
            may_level &= stage.undone_in(wanted) <= stage.undone_in(dutiful)
            if may_level and not self.above_balance:
                return [wanted]
            dutiful = _guarded(stage, only_duties, dutiful) or dutiful
            return [
                wanted if may_level and set(self.above_balance) <= set(stage.lost_in(dutiful)) else dutiful
            ]
        if wanted.moves and may_level and not self.above_balance:
            return [wanted]
        if restored := self._restored(stage):
            return restored
        level = _guarded(stage, stage.goal, wanted)
        return [level] if level and level.moves else []

    def _restored(self, stage: Stage) -> list[Stage]:
        stages, failed = [], 0
        for failure in list(_curable(stage)):
            if failed == MOST_FAILED_RESTORATIONS:
                break
            if not stage.effort.seconds():
                stage.effort.hurried = True
                break
            if not (lack := stage.headroom.lacks.get(failure)):
                continue
            if not (cured := self._cured(stage, failure)):
                failed += 1
                continue
            labels = listed((stage.real.workload_by_id[key].label for key in lack.workloads), most=3)
            self.reasons |= dict.fromkeys(cured.moves, f"it lets {labels} restart {if_failed(failure)}")
            stages.append(stage := cured)
        return stages

    def _cured(self, stage: Stage, failure: Failure) -> Stage | None:
        """By moves that lose no other headroom and undo no duty."""
        for moves in islice(_ways_to_make_room(stage, failure), 2 * MOST_REHEARSALS):
            schedule = order(stage.snapshot, moves)
            if schedule.stuck:
                continue
            if not fits(stage.snapshot, stage.goal, schedule.steps):
                self.over_budget = True
                continue
            later = stage.after(Solved(schedule))
            dutiful = stage.undone_in(later) <= stage.undone
            if dutiful and failure not in later.headroom.lacks and not stage.lost_in(later):
                return later
        return None


def _curable(stage: Stage) -> Iterator[Failure]:
    return (failure for failure, lack in smallest(stage.headroom.lacks).items() if not lack.lasting)


def _ways_to_make_room(stage: Stage, failure: Failure) -> Iterator[dict[str, str]]:
    drain, restarting = as_drain(stage.snapshot, stage.real, failure)
    goal = replace(stage.goal, balance=(), max_moves=None, max_cost=None)
    while True:
        destinations = stage.search(drain, goal).schedule.destinations
        moves = {key: node for key, node in destinations.items() if key not in restarting}
        if not moves or not restarting <= destinations.keys():
            return
        yield moves
        # On the node that would fail they take up no room until it does, and other failures can use it.
        yield dict.fromkeys(moves, failure[0])
        dearest = max(moves, key=lambda key: drain.workload_by_id[key].cost)
        drain = scoped(drain, Goal(holds=(Hold(workload=dearest, node=moves[dearest], reason=""),)))


def _guarded(stage: Stage, goal: Goal, first: Stage) -> Stage | None:
    """`first` if it loses no headroom, else what a search with reserved room finds that is as dutiful."""
    reservations, later = Reservations(stage.snapshot), first
    for _ in range(MOST_RESERVATIONS):
        lost = stage.lost_in(later)
        if not lost or all(later.headroom.lacks[failure].lasting for failure in lost):
            break
        if not stage.effort.seconds():
            stage.effort.hurried = True
            break
        for failure in lost:
            stranded = later.headroom.lacks[failure].workloads
            reservations.protect(failure, stage.headroom.restarts[failure], stranded, later.moves)
        later = stage.after(stage.search(reservations.applied(), goal))
    return None if stage.lost_in(later) or stage.undone_in(later) > stage.undone_in(first) else later
