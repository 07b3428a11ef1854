"""A publication that stops at any step leaves a whole result or none, and blocks no later one."""

import itertools

import pytest
from pyarrow import fs

import netbenefit_spark as nb
from netbenefit_spark.locations import Location
from netbenefit_spark.pipeline.publishing import publish, read_result


class Dying(fs.LocalFileSystem):
    """After some steps every step fails, tidying up too, as when the process is killed."""

    steps = 0

    def __getattribute__(self, name):
        if name in ("move", "delete_file", "open_output_stream"):
            self.steps -= 1
            if self.steps < 0:
                raise KeyboardInterrupt
        return super().__getattribute__(name)


def published(folder, drafts, edition, names):
    for name in names:
        (drafts / name).write_text(edition)
    publish(folder, drafts, {"edition": edition})


@pytest.mark.parametrize("first_time", [True, False])
def test_stopping_at_every_step(tmp_path_factory, first_time):
    for steps in itertools.count():
        out, new = tmp_path_factory.mktemp("out"), lambda: tmp_path_factory.mktemp("drafts")
        if not first_time:
            published(Location.of(out), new(), "old", "ab")
        dying = Dying()
        dying.steps = steps
        try:
            published(Location(dying, str(out)), new(), "new", "bc")
            break
        except KeyboardInterrupt:
            pass
        if (out / "manifest.json").exists():
            manifest, content = read_result(Location.of(out), "b")
            assert content.decode() == manifest["edition"]
        else:
            with pytest.raises(nb.InputError, match="no whole result"):
                read_result(Location.of(out), "b")
        published(Location.of(out), new(), "next", "bd")
        assert {path.name for path in out.iterdir()} == {"b", "d", "manifest.json"}
    assert steps > 8
