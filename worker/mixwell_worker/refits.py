"""The outputs that fit a job again. Their tasks are spread over workers, as a job's are."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mixwell.analysis.loo import compare
from mixwell.engine.refits.base import Refits
from mixwell.engine.refits.kfold import KFoldRun
from mixwell.engine.refits.loo import RefittedLoo
from mixwell.fit import Fit
from mixwell_worker.store.records import CompareRequest, KFoldRequest, LooRequest, OutputRequest


def refits_of(request: OutputRequest) -> Callable[[Sequence[Fit]], Refits[Any, Any]] | None:
    """What makes the run from the source jobs, if this output needs one."""
    match request:
        case KFoldRequest():
            return lambda fits: KFoldRun(fits[0], request.options)
        case LooRequest(refit=True):
            return partial(RefittedLoo, answer=lambda loos: loos[0] if request.pointwise else loos[0].brief())
        case CompareRequest(refit=True):
            return _comparison
    return None


def _comparison(fits: Sequence[Fit]) -> Refits[Any, Any]:
    ids = [fit.job_id for fit in fits]
    return RefittedLoo(fits, lambda loos: compare(dict(zip(ids, loos, strict=True))), ids)
