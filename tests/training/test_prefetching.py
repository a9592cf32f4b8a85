import os

import pytest
import torch

from deixis.engine.errors import DeixisError
from deixis.engine.training.prefetching import choose_worker_count, load_batches

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.mark.parametrize("worker_count", [0, 2])
def test_batches_arrive_in_order_and_each_micro_batch_stays_with_one_process(worker_count):
    def build_batch(step, micro_batch):
        return torch.tensor([step, micro_batch, os.getpid()])

    batches = torch.stack(list(load_batches(build_batch, range(3, 6), range(1, 4, 2), worker_count)))
    assert batches[:, :2].tolist() == [[3, 1], [3, 3], [4, 1], [4, 3], [5, 1], [5, 3]]
    assert len(batches[:, 1:].unique(dim=0)) == 2
    assert (os.getpid() in batches[:, 2]) == (worker_count == 0)


def test_the_main_process_builds_what_a_worker_cannot_and_raises_its_own_errors():
    main_pid = os.getpid()

    def build_batch(step, _):
        if step == 1 and os.getpid() != main_pid:
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
        if step == 2:
            raise DeixisError("The scene is missing.")
        return step

    batches = load_batches(build_batch, range(3), range(1), 1)
    assert [next(batches), next(batches)] == [0, 1]
    with pytest.raises(DeixisError, match=r"^The scene is missing\.$"):
        next(batches)


@pytest.mark.parametrize(
    ("device", "core_count", "expected"), [("cpu", 16, 0), ("cuda", 16, 8), ("cuda", 8, 4), ("cuda", 1, 0)]
)
def test_workers_use_only_spare_cores(device, core_count, expected, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: core_count)
    assert choose_worker_count(torch.device(device), 8) == expected
