import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hundreds of small simulators would push a developer's own out of the usual cache.
os.environ.setdefault("GATEWRIGHT_CACHE", str(Path(__file__).resolve().parents[1] / "build" / "test-cache"))


@pytest.fixture(scope="session")
def shared() -> Path:
    """The folder of models and pictures that lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the folder ../shared of sample models and pictures")
    return folder


@pytest.fixture(autouse=True)
def _same_numbers_in_any_order(request):
    """Starts a test file's RANDOM anew for each test."""
    if random := getattr(request.module, "RANDOM", None):
        random.bit_generator.state = np.random.default_rng(0).bit_generator.state


@pytest.fixture(params=["verilog", "hls"])
def lang(request) -> str:
    return request.param
