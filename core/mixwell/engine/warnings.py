"""Every warning that a result can carry. Codes are stable; each message says what to do."""

from collections.abc import Iterator, Sequence

from mixwell.engine.findings import Criteria, Findings
from mixwell.schema.result import Notice

_NAMES_SHOWN = 4

MESSAGES = {
    "high_r_hat": (
        "The chains disagree about {names} (R-hat up to {r_hat:.3f}; the limit is {limit}), so the summary "
        "cannot be trusted. If you set `method` or `draws`, leave them out. Otherwise give tighter priors."
    ),
    "low_ess": (
        "The draws of {names} are worth as few as {ess:.0f} independent ones, short of {target:.0f}. If you "
        "set `method` or `draws`, leave them out. Otherwise give tighter priors, or simplify the model."
    ),
    "too_few_draws": (
        "{draws} draws in each chain are too few to check. Ask for more draws, or allow more time."
    ),
    "stuck_parameter": (
        "{names} hardly moved. If you set `step_size`, leave it out. A whole number that stays put may be "
        "trapped, which a random walk cannot tell: leave `method` out. Or fit the model with each likely "
        "value fixed, and compare the fits by their evidence."
    ),
    "not_finite": (
        "Some draws of {names} are NaN or infinite. Look for a division by zero, or a logarithm or root of a "
        "negative number."
    ),
    "divergences": (
        "{count} steps ({share:.2%}) diverged, more than the {limit:.1%} allowed: the posterior has a region "
        "that the sampler cannot enter, so the summary may be biased. Give scale parameters tighter priors, "
        "write hierarchical priors with `~`, and declare bounds as constraints."
    ),
    "few_divergences": (
        "{count} steps ({share:.2%}) diverged, which is within the limit. If the far tails matter, raise "
        "`target_accept`."
    ),
    "multiple_modes": (
        "The posterior has separate modes, which differ in {names}, and the chains did not move between them "
        "often enough to weigh them. `result.modes` lists those that were found. If you set `method` or "
        "`draws`, leave them out. Otherwise rule out the modes that you do not mean, by priors or an "
        "`ordered` constraint."
    ),
    "thin_region": (
        "Much of the variance of {names} comes from far values that the chains reached too seldom to weigh, "
        "so the sd cannot be trusted, though the quantiles can. If you set `draws`, leave it out. Otherwise "
        "rule out the far values by a tighter prior, or ask for many more draws."
    ),
    "unfinished_search": (
        "The search for modes ended while new ones were still appearing, so the best may be missing. Raise "
        "`sampler.search`, leave out `method`, or narrow the priors of parameters such as periods."
    ),
    "few_round_trips": (
        "Only {count} replicas of tempering came all the way from the reference to the posterior, so a mode "
        "may be missing. If you set `draws`, leave it out. Otherwise give tighter priors."
    ),
    "improper_posterior": (
        "Neither data nor priors bound {names} within the numbers that a computer can hold, so the posterior "
        "cannot be sampled. Give tighter priors, or remove a parameter that another makes redundant."
    ),
    "max_tree_depth": (
        "{share:.0%} of steps reached the longest path allowed, which makes sampling slow but not wrong. "
        "Look for parameters that the data can hardly tell apart."
    ),
    "low_e_bfmi": (
        "A chain explored energies slowly (E-BFMI {e_bfmi:.2f}), which points to heavy tails or a funnel. "
        "Tighter priors on scale parameters help."
    ),
    "undefined_density": (
        "The density was NaN at {count} proposals, which were rejected. If a parameter has bounds, declare "
        "them as a constraint."
    ),
    "time_limit": (
        "The time limit ended the job, and each chain was cut to {draws} draws. Extend the job, or raise "
        "`time_limit_seconds`, for more."
    ),
    "bags_unconverged": (
        "{count} of {bags} bags did not converge, so the bagged summary cannot be trusted. Leave out "
        "`method`, allow more time, or give priors that hold when some rows are absent."
    ),
    "model_mismatch": (
        "Bagging widens {names} more than a right model would (mismatch up to {mismatch:.2f}), so the "
        "ordinary posterior is overconfident. Use the bagged summary, and look at the predictive plot."
    ),
}


def notice(code: str, names: Sequence[str] = (), **figures: float) -> Notice:
    listed = ", ".join(f"`{name}`" for name in names[:_NAMES_SHOWN])
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return Notice(code=code, message=MESSAGES[code].format(names=listed + more, **figures))


def warnings_of(findings: Findings, criteria: Criteria, target_ess: float) -> Iterator[Notice]:
    faults = {
        "improper_posterior": findings.improper,
        "multiple_modes": findings.unweighed_modes,
        "thin_region": findings.thin_regions,
        "stuck_parameter": findings.stuck,
        "not_finite": findings.not_finite,
        "high_r_hat": findings.high_r_hat,
        "low_ess": findings.low_ess,
    }
    figures = {
        "r_hat": findings.r_hat,
        "limit": criteria.max_r_hat,
        "ess": findings.ess,
        "target": target_ess,
    }
    yield from (notice(code, names, **figures) for code, names in faults.items() if names is not None)
    if findings.unfinished_search:
        yield notice("unfinished_search")
    if findings.few_round_trips is not None:
        yield notice("few_round_trips", count=findings.few_round_trips)
    if count := findings.divergences:
        code = "divergences" if findings.too_divergent else "few_divergences"
        yield notice(code, count=count, share=count / findings.steps, limit=criteria.max_divergent_share)
    if findings.often_at_max_depth is not None:
        yield notice("max_tree_depth", share=findings.often_at_max_depth)
    if findings.low_e_bfmi is not None:
        yield notice("low_e_bfmi", e_bfmi=findings.low_e_bfmi)
    if findings.undefined_proposals:
        yield notice("undefined_density", count=findings.undefined_proposals)
    if findings.too_few_draws:
        yield notice("too_few_draws", draws=findings.draws)
