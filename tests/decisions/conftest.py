from pathlib import Path

import pytest

import netpoly

CAR = Path(__file__).parents[2] / "examples" / "car_repair.toml"


@pytest.fixture(scope="session")
def car_path():
    return CAR


@pytest.fixture(scope="session")
def car_model():
    return netpoly.compile(CAR)


@pytest.fixture
def without_jit(monkeypatch):
    monkeypatch.setattr("netpoly_runtime.engines.exact.is_jit_available", lambda: False)
