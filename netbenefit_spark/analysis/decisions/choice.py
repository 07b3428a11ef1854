"""The decisions table: one action for each stratum, chosen from every model and the defaults."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from netbenefit_spark.analysis.context import Context
from netbenefit_spark.analysis.decisions.actions import (
    ADOPT,
    MORE_DATA,
    NOT_IN_USE,
    TIE,
    WORTHWHILE,
)
from netbenefit_spark.analysis.decisions.differences import differences
from netbenefit_spark.analysis.decisions.leads import pooled_leads
from netbenefit_spark.analysis.grid import Grid, first_of
from netbenefit_spark.arrays import Array, Bools, Floats, Ints
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.study.names import TREAT_ALL, TREAT_NONE

SAME_PATIENTS = 0.8  # the share of a model's rows that another must have, to take its place
# Under both limits, a model's rows in a stratum are strays, such as test records or transfers.
_STRAY_ROWS, _STRAY_SHARE = 20, 0.01
_OF_THE_RULE = "cutoff", "alert_when", "intercept", "slope", "capacity_binds"
_ENDS = "", "_low", "_high"


class _Field(NamedTuple):
    """Which models compete in each stratum. Arrays are by stratum, and then by model."""

    is_live: Bools  # the model in use is in use in this stratum
    anchor: Ints  # that model, or else the one that scored most. Its patients are the stratum's
    rivals: Bools  # the models that scored those patients, and probably help them
    apart: Bools  # the models that help their own patients, but cannot be compared


def decisions(
    context: Context, tally: Tally, remedies: Grid, comparisons: Grid | None, overall: Grid
) -> Grid:
    """The grids are at the decision threshold. `overall` has the remedies of all rows."""
    names = np.array(context.study.model_names, object)
    own = {name: values[..., 0] for name, values in remedies.columns.items()}
    is_live, anchor = _anchors(context, own)
    paired = differences(context, tally, own, comparisons, anchor)
    tail = (1 - context.options.level) / 2
    z, z_among = -special.ndtri([tail, tail / max(len(names) - 1, 1)])
    stretch = -special.ndtri(tail / len(names)) / z
    proven = _is_proven(remedies, stretch) | _is_proven(overall, stretch)
    field = _field(own, is_live, anchor, paired.shared, proven)
    stratum, is_anchor = (
        np.arange(len(field.anchor)),
        np.arange(len(names)) == field.anchor[:, None],
    )

    yardstick = np.where(field.is_live[:, None], is_anchor, field.rivals).astype(float)
    yardstick /= yardstick.sum(axis=1, keepdims=True).clip(1)
    leads = pooled_leads(paired, yardstick, field.rivals, np.nanmax(overall["perfect"], initial=0))
    least = WORTHWHILE * own["perfect"][stratum, field.anchor, None]
    beats_live = ~is_anchor & (leads.value > z_among * leads.se) & (leads.value >= least)
    qualified = field.rivals & (beats_live | ~field.is_live[:, None])
    adopts = qualified.any(axis=1) & (field.is_live | ~field.apart.any(axis=1))
    chosen = np.where(
        adopts, np.where(qualified, leads.value, -np.inf).argmax(axis=1), field.anchor
    )
    row = {name: values[stratum, chosen] for name, values in own.items()}

    without_a_model, why_not = _without_a_model(names, own, field)
    action = np.select(
        [adopts, field.is_live], [np.array(ADOPT, object), row["action"]], without_a_model
    )
    tied = field.rivals & leads.cannot_be_told_from(chosen, z)
    reason = np.select(
        [adopts, field.is_live],
        [_why_adopted(names, field, tied), row["reason"]],
        why_not,
    )
    alerts = adopts | (field.is_live & pd.notna(action) & ~_is_default(action))
    stays = field.is_live & ~adopts
    for at in np.flatnonzero(_is_default(action) & field.apart.any(axis=1)):
        reason[at] += f"; {_cannot_be_compared(names[field.apart[at]])}"

    # Each model's own gain flatters the winner. The yardstick's, with the shrunken lead, does not.
    # With none live, nothing ties the new gain to the luck of a small stratum's own rows.
    gains = np.where(is_live[:, None], own["gain"] + own["improvement"], own["expected_gain"])
    expected = np.nansum(yardstick * gains, axis=1)
    move = np.where(adopts, expected + leads.value[stratum, chosen] - row["new_gain"], 0)
    moves = {"": move, "_low": move.clip(max=0), "_high": move.clip(0)}
    default = np.where(pd.isna(action), np.nan, 0)  # with no model, the better default
    columns = {
        "in_use": np.where(field.is_live, names[field.anchor], np.array(None)),
        "action": action,
        "model": np.where(alerts, names[chosen], np.array(None)),
        **{name: _where(alerts, row[name]) for name in _OF_THE_RULE if name in row},
        **{
            f"gain{end}": np.where(field.is_live, own[f"gain{end}"][stratum, field.anchor], default)
            for end in _ENDS
        },
        **{
            f"new_gain{end}": np.where(adopts | stays, row[f"new_gain{end}"] + moves[end], default)
            for end in _ENDS
        },
        **{name: _where(stays, row[name]) for name in ("rows_needed", "tipping_point")},
        **{name: own[name][stratum, field.anchor] for name in ("rows", "n")},
        "reason": reason,
    }
    axes = {name: remedies.axes[name] for name in ("stratum", "threshold")}
    return Grid(axes, {name: values[:, None] for name, values in columns.items()})


def _is_proven(remedies: Grid, stretch: float) -> Bools:
    """Among many models, one seems useful by chance. So the limit is moved out, by Bonferroni."""
    gain, low = remedies["new_gain"][..., 0], remedies["new_gain_low"][..., 0]
    return np.asarray(remedies["helps"][..., 0] & (gain > stretch * (gain - low)))


def _anchors(context: Context, own: dict[str, Array]) -> tuple[Bools, Ints]:
    """Return `is_live` and `anchor` by stratum, as `_Field` describes them."""
    names, in_use = context.study.model_names, context.options.model_in_use(context.study)
    live = names.index(in_use) if in_use in names else 0
    few = np.minimum(_STRAY_ROWS, _STRAY_SHARE * own["rows"].max(axis=1))
    # A null action marks an outage or unscored rows. Those explain few rows, so the model is live.
    is_stray = (own["rows"][:, live] < few) & pd.notna(own["action"][:, live])
    is_live = (own["reason"][:, live] != NOT_IN_USE) & ~is_stray & (in_use in names)
    widest = ((own["rows"] + 1) * pd.notna(own["action"])).argmax(axis=1)
    return is_live, np.where(is_live, live, widest)


def _field(
    own: dict[str, Array], is_live: Bools, anchor: Ints, shared: Floats, proven: Bools
) -> _Field:
    of_anchor, advised = (np.arange(len(anchor)), anchor, None), pd.notna(own["action"])
    helps = own["helps"] & advised & advised[of_anchor] & (proven | is_live[:, None])
    rivals = helps & (shared >= SAME_PATIENTS)
    # A model of a few patients does not stand in the way of one for them all.
    is_wide = own["rows"] >= SAME_PATIENTS * own["rows"][of_anchor]
    apart = helps & ~rivals & (is_wide | ~rivals.any(axis=1, keepdims=True))
    return _Field(is_live, anchor, rivals, apart)


def _cannot_be_compared(names: Array) -> str:
    return (
        f"{' and '.join(names)} may help, but cannot be compared here, since too few patients are "
        "known to be the same"
    )


def _without_a_model(names: Array, own: dict[str, Array], field: _Field) -> tuple[Array, Array]:
    """Return the action and the reason for a stratum that has no model, and is to adopt none."""
    stratum, action = np.arange(len(field.anchor)), own["action"]
    anchors = action[stratum, field.anchor]
    is_open = ((action == MORE_DATA) & (own["rows"] > 0)) | own["helps"]
    leader = names[
        np.where(is_open, np.nan_to_num(own["new_gain"], nan=-1), -np.inf).argmax(axis=1)
    ]
    waiting = pd.isna(action) & (own["reason"] != NOT_IN_USE)
    cases = [
        (
            field.apart.any(axis=1),
            None,
            [_cannot_be_compared(names[apart]) if apart.any() else "" for apart in field.apart],
        ),
        (
            is_open.any(axis=1),
            MORE_DATA,
            "too few rows to tell whether any model helps, though " + leader + " leads",
        ),
        (waiting.any(axis=1), None, own["reason"][stratum, waiting.argmax(axis=1)]),
        (pd.isna(anchors), None, "no model scored these patients"),
        (anchors == MORE_DATA, MORE_DATA, own["reason"][stratum, field.anchor]),
    ]
    default = first_of({TREAT_ALL: own["treat_all_pays"][stratum, field.anchor], TREAT_NONE: True})
    applies, actions, reasons = (
        [np.asarray(case[at], object) for case in cases] for at in range(3)
    )
    applies = [condition.astype(bool) for condition in applies]
    return (
        np.select(applies, actions, default),
        np.select(applies, reasons, np.array("no model is shown to do better", object)),
    )


def _why_adopted(names: Array, field: _Field, tied: Bools) -> Array:
    alone = field.rivals.sum(axis=1) == 1
    best = first_of(
        {"no other model is shown to help the same patients": alone, "it does best": True}
    )
    said = np.where(field.is_live, "it is credibly better than " + names[field.anchor], best)
    for at in np.flatnonzero(tied.any(axis=1)):
        if others := [
            n for n in names[tied[at]] if not field.is_live[at] or n != names[field.anchor[at]]
        ]:
            said[at] += f"{TIE}{' and '.join(others)} cannot be told from it"
    return np.asarray(said)


def _is_default(action: Array) -> Bools:
    return np.asarray((action == TREAT_ALL) | (action == TREAT_NONE))


def _where(shown: Bools, values: Array) -> Array:
    empty = {"f": np.nan, "b": False}.get(values.dtype.kind)
    return np.where(shown, values, np.array(empty))
