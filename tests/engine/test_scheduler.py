"""The tasks that the scheduler submits, and the calibrations that it retains and shares."""

import pandas as pd
import pytest

import multiverse
from multiverse.engine.batches import build_batches, build_run_context
from multiverse.engine.cache import Cache
from multiverse.engine.scheduler import TaskScheduler
from multiverse.engine.tasks import TaskFailure, UniverseTask, run_calibration_task

DATA = {"simulate": {"countries": 3, "cycles": 2, "students": 300, "schools": 12, "dif_sd": 0.3}}


class CountingExecutor:
    """A mock executor that completes the task at `completion_index`, and records peak resource counts."""

    capacity = 4

    def __init__(self, completion_index):
        self.completion_index, self.tasks, self.retained_values = completion_index, [], {}
        self.max_task_count = self.max_retained_count = 0

    def submit(self, task, tag):
        self.tasks.append((task, tag))
        self.max_task_count = max(self.max_task_count, len(self.tasks))
        assert task.function is run_calibration_task or all(
            id(value) in self.retained_values for value in task.shared_values
        )

    def wait_for_result(self):
        task, tag = self.tasks.pop(self.completion_index)
        if task.function is not run_calibration_task:
            return tag, [None] * len(task.arguments[1])
        values = [object() for _ in task.arguments[0]]
        self.retained_values |= {id(value): value for value in values}
        self.max_retained_count = max(self.max_retained_count, len(self.retained_values))
        return tag, values

    def release_shared_value(self, shared_value):
        del self.retained_values[id(shared_value)]

    def close(self):
        pass


@pytest.fixture(scope="module")
def large_plan():
    choices = {
        "irf": ["2pl", "1pl"],
        "omitted": ["wrong", "ignored"],
        "item_set": {"each_without": "unit"},
        "dif": {"partial": {"cutoff": [(100 + step) / 1000 for step in range(50)]}},
        "linking": ["mean-mean", "mean-sigma", "haberman", "haebara", "stocking-lord"],
        "trend": ["original", "marginal"],
    }
    return multiverse.plan({"data": DATA, "choices": choices})


@pytest.mark.parametrize("completion_index", [0, -1])
def test_a_large_grid_bounds_pending_tasks_and_retained_calibrations(large_plan, completion_index):
    executor = CountingExecutor(completion_index)
    scheduler = TaskScheduler(large_plan.study, build_run_context(large_plan), Cache(None), lambda: executor)
    completed_tasks = [
        completed.task
        for completed in scheduler.run_batches(build_batches(large_plan))
        if not isinstance(completed.result, TaskFailure)
    ]
    universe_ids = [task.universe_id for task in completed_tasks if isinstance(task, UniverseTask)]
    assert len(universe_ids) == len(set(universe_ids)) == 20_000
    assert scheduler.fitted_count > 5_000 and not executor.retained_values
    assert executor.max_task_count <= executor.capacity + 1
    # Item sets that differ only in one cycle share the fits of the other, which must wait for them all.
    assert executor.max_retained_count < scheduler.fitted_count / 25


def test_a_universe_does_not_depend_on_those_that_share_its_fits_and_links():
    def compute_trends(**choices):
        results = multiverse.run({"data": DATA, "choices": choices}, cache=False)
        return results.trends.set_index(["universe", "country", "statistic"])[["estimate", "se", "le"]]

    nonconvex_linking = {"haberman": {"power": 0.5}}
    joint_trends = compute_trends(
        dif=["ignore", "separate"], linking=["mean-mean", nonconvex_linking], trend=["original", "national"]
    )
    for dif in ("ignore", "separate"):
        for linking in ("mean-mean", nonconvex_linking):
            single_trends = compute_trends(dif=[dif], linking=[linking], trend=["national"])
            pd.testing.assert_frame_equal(
                joint_trends.loc[single_trends.index], single_trends, check_exact=True
            )
