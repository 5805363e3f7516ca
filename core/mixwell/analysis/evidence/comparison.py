"""Bayes factors. Their scale is that of Kass and Raftery (1995), "Bayes factors"."""

import math
from collections.abc import Mapping

from mixwell.errors import refusal
from mixwell.model.scoring import UNLIKE_SCORES
from mixwell.schema.outputs import Evidence, EvidenceComparison, RankedByEvidence
from mixwell.schema.result import Notice

_LEAST_CLEAR_LOG_FACTOR = math.log(3)


def compare(fits: Mapping[str, Evidence]) -> EvidenceComparison:
    """Ranks jobs, given by id, that explain the same observations."""
    if len(fits) < 2:
        raise refusal("A comparison needs at least two different jobs.", "/jobs")
    first_job, first = next(iter(fits.items()))
    for index, (job, fit) in enumerate(fits.items()):
        if fit.fingerprint != first.fingerprint:
            advice = (
                "Fit each model to the same outcome, on the same scale, with the same rows in the same order."
                if fit.has_observations and first.has_observations
                else "A model that shows no outcome, as `y ~ …` does, can be compared only with another such "
                "model that was given the very same data."
            )
            detail = f"Jobs {first_job} and {job} do not explain the same observations. {advice}"
            raise refusal(detail, f"/jobs/{index}")
        if fit.scoring_fingerprint != first.scoring_fingerprint:
            detail = f"Jobs {first_job} and {job} score their observations differently. {UNLIKE_SCORES}"
            raise refusal(detail, f"/jobs/{index}")
    jobs = sorted(fits, key=lambda job: -fits[job].log_evidence)
    best = fits[jobs[0]]
    total = sum(math.exp(fit.log_evidence - best.log_evidence) for fit in fits.values())
    ranking = [
        RankedByEvidence(
            job=job,
            log_evidence=fits[job].log_evidence,
            se=fits[job].se,
            log_bayes_factor=(log_factor := fits[job].log_evidence - best.log_evidence),
            se_diff=0 if job == jobs[0] else math.hypot(fits[job].se, best.se),
            probability=math.exp(log_factor) / total,
        )
        for job in jobs
    ]
    warnings = [
        Notice(code=w.code, message=f"Job {job}: {w.message}") for job in jobs for w in fits[job].warnings
    ]
    if not first.has_observations:
        message = (
            "These models show no outcome, so all that was checked is that they were given the same data. "
            "Bayes factors hold only if their terms are normalised densities of the same values."
        )
        warnings.append(Notice(code="no_observations", message=message))
    if close := [
        row.job for row in ranking[1:] if -row.log_bayes_factor < _LEAST_CLEAR_LOG_FACTOR + 2 * row.se_diff
    ]:
        message = f"The data do not clearly favour {jobs[0]} over {', '.join(close)}."
        warnings.append(Notice(code="no_clear_winner", message=message))
    return EvidenceComparison(ranking=ranking, warnings=warnings)
