import dataclasses
import json
import zlib

import pytest
import safetensors.numpy

import hedgerow
from hedgerow import model_file
from hedgerow.storage import migrations, tags
from hedgerow.storage.state import flatten, rebuild
from hedgerow.storage.tags import stored_record
from tests.storage.model_fixtures import FIXTURES


@pytest.fixture
def no_records(monkeypatch):
    monkeypatch.setattr(tags, "BY_TAG", {})
    monkeypatch.setattr(tags, "BY_CLASS", {})


def tags_in(node):
    """Each record's tag, with each of the tags of its fields and its state."""
    if isinstance(node, dict) and "record" in node:
        tag, *parts = node["record"]
        yield from ((tag, key) for part in parts if part for key, _ in part["dict"])
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from tags_in(child)


def tags_of_file(content):
    return set(tags_in(json.loads(zlib.decompress(safetensors.numpy.load(content)["model"]))))


def test_the_files_of_the_current_format_are_written_again_with_every_tag_that_they_had():
    paths = sorted((FIXTURES / f"format-{migrations.FORMAT_VERSION}").glob("*.hedgerow"))
    assert len(paths) >= 14
    for path in paths:
        assert tags_of_file(path.read_bytes()) <= tags_of_file(model_file.dumps(hedgerow.load(path))), path.name


@pytest.mark.usefixtures("no_records")
def test_a_class_and_its_attributes_can_be_renamed_without_changing_what_is_stored():
    @stored_record("Point")
    @dataclasses.dataclass
    class Point:
        x: int

        def get_state(self):
            return {"seen_": 2}

    written = flatten(Point(1), [])
    tags.BY_TAG.clear()

    @stored_record(None, stored_as={"visits_": "seen_"})
    class Visited:
        def get_state(self):
            return self.state

        def set_state(self, state):
            self.state = state

    @stored_record("Point", stored_as={"east": "x"})
    @dataclasses.dataclass
    class Place(Visited):
        east: int

    place = rebuild(written, [].__getitem__)
    assert (place, place.state) == (Place(1), {"visits_": 2})
    assert flatten(place, []) == written


@pytest.mark.usefixtures("no_records")
def test_a_record_passes_through_each_later_migration_in_order(monkeypatch):
    @stored_record("Length")
    @dataclasses.dataclass
    class Length:
        millimetres: int

    steps = {
        1: {"Distance": lambda old: old._replace(tag="Length", fields={"cm": 100 * old.fields["m"]})},
        2: {"Length": lambda old: old._replace(fields={"millimetres": 10 * old.fields["cm"]})},
    }
    monkeypatch.setattr(migrations, "MIGRATIONS", steps)
    monkeypatch.setattr(migrations, "FORMAT_VERSION", 3)
    written = {1: ("Distance", "m", 2), 2: ("Length", "cm", 200), 3: ("Length", "millimetres", 2000)}
    for version, (tag, key, value) in written.items():
        assert rebuild([{"record": [tag, {"dict": [[key, value]]}, None]}], [].__getitem__, version) == [Length(2000)]
