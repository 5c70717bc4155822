"""Each deployment file is held against a tool that knows its format, and against mccmon itself."""

import json
import re
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from pydantic import ByteSize, TypeAdapter
from typer.main import get_command

from mccmon.cli import app
from mccmon.daemon import memory
from mccmon.settings.load import Flags, load_settings
from tests.parts.prometheus import program

DEPLOY = Path(__file__).parents[2] / "deploy"
MANIFESTS = {
    document["kind"]: document
    for file in sorted(DEPLOY.glob("kubernetes/*.yaml"))
    for document in yaml.safe_load_all(file.read_text())
}


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def parsed(arguments):
    """The options as mccmon's command line takes them. It raises on one that it does not know."""
    name, *options = arguments
    return get_command(app).commands[name].make_context(name, options).params


@pytest.fixture(scope="module")
def services():
    file = DEPLOY / "compose.yaml"
    output_of(program("docker-compose"), "-f", file, "config")
    return yaml.safe_load(file.read_text())["services"]


def test_the_settings_of_prometheus_and_alertmanager_are_valid():
    assert "SUCCESS" in output_of(
        program("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yaml"
    )
    assert "SUCCESS" in output_of(program("amtool"), "check-config", DEPLOY / "prometheus/alertmanager.yaml")


def test_compose_mounts_files_that_exist_and_opens_ports_only_on_loopback(services):
    sources = [mount.split(":")[0] for service in services.values() for mount in service.get("volumes", ())]
    assert [source for source in sources if source.startswith(".") and not (DEPLOY / source).exists()] == []
    assert {port.split(":")[0] for each in services.values() for port in each.get("ports", ())} == {
        "127.0.0.1"
    }


def test_compose_has_every_address_that_the_settings_name(services):
    files = ("prometheus/prometheus.yaml", "grafana/provisioning/datasources/prometheus.yaml")
    named = {found for file in files for found in re.findall(r"(\w+):(\d{4,})", (DEPLOY / file).read_text())}
    assert named == {
        (name, services[name]["ports"][0].split(":")[-1]) for name in ("mccmon", "prometheus", "alertmanager")
    }
    assert parsed(services["traffic"]["command"])["send_to"] == "kafka:9092"


@pytest.mark.parametrize("kind", sorted(MANIFESTS.keys() - {"ServiceMonitor"}))
def test_a_manifest_passes_the_schema_of_kubernetes(kind):
    assert kubernetes_validate.validate(MANIFESTS[kind], "1.33", strict=True)


@pytest.mark.parametrize(("kind", "cluster"), [("StatefulSet", None), ("Deployment", "mccmon")])
def test_a_workload_starts_mccmon_with_valid_settings_and_is_scraped(kind, cluster, tmp_path):
    pod, service = MANIFESTS[kind]["spec"]["template"], MANIFESTS["Service"]
    (container,) = pod["spec"]["containers"]
    options = parsed(container["args"])
    assert options.get("cluster") == cluster
    file = tmp_path / Path(options["config"]).name
    file.write_text(MANIFESTS["ConfigMap"]["data"][file.name])
    settings = load_settings(file, Flags())
    assert settings.tasks["default"].sources
    settings = settings.model_copy(update={"cluster": settings.cluster.model_copy(update={"name": cluster})})
    limit = TypeAdapter(ByteSize).validate_python(container["resources"]["limits"]["memory"] + "B")
    assert memory.bound(settings) < limit
    assert service["spec"]["publishNotReadyAddresses"]

    monitor, (port,) = MANIFESTS["ServiceMonitor"]["spec"], service["spec"]["ports"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == port["name"]
    assert port["targetPort"] == container["ports"][0]["name"]


def test_the_operator_gets_the_same_rules():
    wrapped = yaml.safe_load(output_of(DEPLOY / "kubernetes/prometheusrule.sh"))
    assert wrapped["spec"] == yaml.safe_load((DEPLOY / "prometheus/rules.yaml").read_text())


def test_systemd_accepts_the_unit_and_finds_it_well_confined(tmp_path):
    text = (DEPLOY / "systemd/mccmon.service").read_text()
    unit, analyze = tmp_path / "mccmon.service", program("systemd-analyze")
    unit.write_text(text.replace("/opt/mccmon/bin", str(Path(sys.executable).parent)))
    assert output_of(analyze, "verify", "--recursive-errors=no", unit) == ""
    output_of(analyze, "security", "--offline=true", "--threshold=20", unit)
    assert parsed(re.search(r"ExecStart=\S+ (.*)", text)[1].split())["state_dir"]


def test_the_image_runs_a_command_that_mccmon_has():
    command = re.search(r"^CMD (.*)", (DEPLOY / "docker/Dockerfile").read_text(), re.MULTILINE)[1]
    assert parsed(json.loads(command))["config"]
