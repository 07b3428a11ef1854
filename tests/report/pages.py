"""Making a report, and reading it with no browser."""

import base64
import json
import re
import zlib
from html import unescape

import numpy as np

from netbenefit_spark.report import html
from netbenefit_spark.study.options import Presentation


def rendered(result, made=None, **presentation):
    return html.render_report(result, made or {}, Presentation(**presentation))


def embedded(page):
    def arrays(value):
        if "decimals" not in value:
            return value
        steps = np.array(value["steps"], float)
        return np.where(np.isnan(steps), np.nan, np.nancumsum(steps)) / 10 ** value["decimals"]

    packed = re.search(r'<script id="data"[^>]*>([^<]*)<', page)[1]
    return json.loads(zlib.decompress(base64.b64decode(packed)), object_hook=arrays)


def visible(page):
    return " ".join(
        unescape(re.sub("<[^>]*>", "", page.split("</style>")[1].split("<script")[0])).split()
    )


def by_cell(grouping, column, models):
    """Return one of a grouping's arrays by (stratum, model, threshold or bin)."""
    return grouping[column].reshape(len(grouping["names"]), models, -1)
