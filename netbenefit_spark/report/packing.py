"""The page's numbers, made small enough to e-mail. page/data.js unpacks them."""

import base64
import json
import re
import zlib
from typing import Any

import numpy as np

from netbenefit_spark.arrays import Array

Json = dict[str, Any]

_LETTERS = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"  # Hebrew, Arabic and their kin
_RIGHT_TO_LEFT = re.compile(f"[{_LETTERS}](?:[-{_LETTERS}0-9 \u200c\u200d]*[{_LETTERS}0-9])?")


def numbers(values: Array, decimals: int) -> Json:
    """Flat, in whole units of the last decimal, each as a step from the last. NaN is null.

    Neighbours along a curve are close, so the steps are short and compress well.
    """
    whole = np.rint(np.asarray(values, float).ravel() * 10.0**decimals)
    known = np.isfinite(whole)
    steps = np.full(len(whole), None, object)
    steps[known] = np.diff(whole[known], prepend=0).astype(np.int64)
    return {"decimals": decimals, "steps": steps.tolist()}


def pack(data: Json) -> str:
    """Base 64 holds no character that could end a script element, whatever the names hold."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False, ensure_ascii=False)
    return base64.b64encode(zlib.compress(in_reading_order(text).encode(), 4)).decode()


def in_reading_order(text: str) -> str:
    """Isolate each name that is written from right to left.

    Otherwise a browser takes what follows for a part of the name, and shows 2025-01 as 01-2025.
    """
    return _RIGHT_TO_LEFT.sub("\u2068\\g<0>\u2069", text)
