"""What is shipped: the wheel and its demo, the lock and the Compose file."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path

import pytest
import yaml
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement

from mixwell_service.embedded_redis import DURABILITY_OPTIONS

ROOT = Path(__file__).parents[2]


def test_the_demo_runs_from_the_wheel(service, tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    script = "from mixwell_service import cli; print(cli.__file__); cli.main()"
    text = subprocess.check_output(
        [sys.executable, "-c", script, "demo", "--url", service],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        text=True,
    )
    assert text.startswith(str(tmp_path / "site"))

    shares = re.findall(r"^[0-5] +(0\.\d+) +(0\.\d+)$", text, re.MULTILINE)
    assert [float(seen) for _, seen in shares] == pytest.approx(
        [0.04, 0.08, 0.13, 0.18, 0.25, 0.32], abs=0.04
    )
    assert re.findall(r"^(\w+_rwm|metropolis) +(\w+)", text, re.MULTILINE) == [
        ("metropolis", "unconverged"),
        ("adaptive_rwm", "unconverged"),
        ("spectral_rwm", "succeeded"),
    ]
    gammas = re.findall(r"^(?:quadratic|linear|linear, bagged) +succeeded +(\S+)", text, re.MULTILINE)
    assert [float(gamma) for gamma in gammas] == pytest.approx([0.2506, 2.003, 2.003], rel=0.005)
    assert "prefers the quadratic model" in text
    assert (tmp_path / "mixwell-demo" / "results.txt").read_text() in text
    reports = re.findall(r"^mixwell-demo/.*", text, re.MULTILINE)
    assert len(reports) == 4
    assert all("<img" in (tmp_path / report).read_text() for report in reports)


ONLY_THE_CLIENT = """
import importlib, pkgutil, sys
from importlib.machinery import PathFinder

site, libraries, url = sys.argv[1:]
sys.path += [site]
needed = "httpx anyio certifi h11 httpcore idna"
needed += " pydantic annotated_types pydantic_core typing_extensions typing_inspection"

class Installed:
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, [libraries]) if name in needed.split() else None

sys.meta_path.append(Installed)
for module in pkgutil.walk_packages([site]):
    importlib.import_module(module.name)
from mixwell_service.client import Client
print(Client(url).fit("param mu ~ normal(0, 5); y ~ normal(mu, 1)", {"y": [1, 2]}, seed=1).status)
"""


def test_the_light_client_fits_with_httpx_and_pydantic_alone(service, tmp_path):
    [source] = SdistBuilder(str(ROOT / "client")).build(directory=str(tmp_path))
    shutil.unpack_archive(source, tmp_path, filter="data")
    listings = []
    for root in (source.removesuffix(".tar.gz"), ROOT / "client"):
        [wheel] = WheelBuilder(str(root)).build(directory=str(tmp_path), versions=["standard"])
        with zipfile.ZipFile(wheel) as archive:
            listings.append(sorted(archive.namelist()))
            archive.extractall(tmp_path / "site")
    assert listings[0] == listings[1]
    arguments = [str(tmp_path / "site"), sysconfig.get_path("purelib"), service]
    # With no site-packages, but for the libraries that the script lets through.
    assert (
        subprocess.check_output([sys.executable, "-IS", "-c", ONLY_THE_CLIENT, *arguments]) == b"succeeded\n"
    )

    full, light = (
        tomllib.loads((root / "pyproject.toml").read_text())["project"] for root in (ROOT, ROOT / "client")
    )
    assert light["version"] == full["version"]
    assert set(light["dependencies"]) < set(full["dependencies"])


def test_the_lock_covers_the_project_and_names_no_registry():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lock = (ROOT / "requirements.lock").read_text()
    assert "://" not in lock
    for wanted in map(Requirement, project["dependencies"] + project["optional-dependencies"]["dev"]):
        pins = re.findall(rf"^{wanted.name}==(\S+)", lock, re.MULTILINE | re.IGNORECASE)
        assert pins and all(pin in wanted.specifier for pin in pins), f"run `make lock` for {wanted}"


def test_composes_redis_is_as_durable_as_the_embedded_one_and_no_secret_has_a_default():
    text = (ROOT / "docker-compose.yml").read_text()
    redis = yaml.safe_load(text)["services"]["redis"]
    assert redis["command"][1:-1] == [*DURABILITY_OPTIONS, "--requirepass"]
    assert "ports" not in redis
    assert set(re.findall(r"\$\{(?:REDIS_PASSWORD|MIXWELL_API_KEYS)(:.|.)", text)) == {":?"}
