"""Every format, cut and corrupted at random: a partial answer or a clear error, and no more."""

import os
import random
import shutil

import pytest

from tests.robustness.samples import SAMPLES, corrupted, read, supply

ROUNDS = int(os.environ.get("HOTLENS_DAMAGE_ROUNDS", "4"))


@pytest.fixture(params=SAMPLES, ids=lambda sample: f"{sample[0]}/{sample[2]}")
def sample(request, workspace, monkeypatch, private_folders):
    """Return a file's bytes, and a function that reads its recording with others in their place."""
    # Without this an unforeseen exception would pass as a message.
    monkeypatch.setenv("HOTLENS_DEBUG", "1")
    name, recording, pattern = request.param
    root = workspace(name)
    supply(root, recording)
    (file,) = root.glob(pattern)

    def read_with(data):
        file.write_bytes(data)
        shutil.rmtree(private_folders / "state", ignore_errors=True)
        return read(root, recording)

    return file.read_bytes(), read_with


def test_a_cut_file_gives_no_more_than_the_whole(sample):
    data, read_with = sample
    state, _, whole = read_with(data)
    assert state in ("ok", "partial")
    generator = random.Random(1)
    for _ in range(ROUNDS):
        size = int(len(data) * generator.random() ** generator.choice([1, 1, 4]))
        state, message, part = read_with(data[:size])
        assert message or state in ("ok", "absent")
        assert {key: value for key, value in part.items() if value > whole.get(key, 0)} == {}, size


def test_a_corrupt_file_gives_an_answer_or_a_message(sample):
    data, read_with = sample
    generator = random.Random(2)
    for _ in range(ROUNDS):
        state, message, _ = read_with(corrupted(data, generator))
        assert message or state in ("ok", "absent")
