"""The files in cluster/, against their schemas. None of this starts a machine."""

import gzip
import re
import shlex
import shutil
import tomllib
import zipfile

import jsonschema
import pytest
import yaml
from botocore.session import Session
from botocore.validate import validate_parameters
from ray._private.runtime_env.packaging import create_package
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.runtime_env import RuntimeEnv
from ray.scripts.scripts import drain_node, start

from raycipe.cluster.resources import LIMIT_VARIABLES, Capacity, Resources
from raycipe.training.config import RunConfig
from tests.support.real_data import ROOT, real

CLUSTER = ROOT / "cluster"


def read(name):
    return yaml.safe_load((CLUSTER / name).read_text())


def options_of(command, line):
    """As Ray's own command line reads them."""
    words = shlex.split(line.partition(f"ray {command.name} ")[2].partition("&&")[0])
    return command.make_context(command.name, words).params


def declared_limit(config):
    head = config["head_start_ray_commands"][-1]
    return Resources(*(int(re.search(rf"{name}=(\d+)", head)[1]) for name in LIMIT_VARIABLES))


@pytest.mark.parametrize("name", ["aws.yaml", "machines.yaml"])
def test_launcher_files(name):
    config = read(name)
    validate_config(prepare_config(read(name)))
    assert config["auth_mode"] == "token"
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())
    head = config["head_start_ray_commands"][-1]
    assert head.startswith("cd ~/raycipe && ")
    assert "RAYCIPE_STORE=s3://" in head
    assert Capacity([], declared_limit(config)).gpus_per_worker(None) == 1
    assert options_of(start, head)["dashboard_host"] == "127.0.0.1"
    assert options_of(start, config["worker_start_ray_commands"][-1])["address"] == "$RAY_HEAD_IP:6379"


def test_ec2_would_take_the_machines_and_the_8_gpu_run_fits_them():
    types = read("aws.yaml")["available_node_types"]
    shape = Session().get_service_model("ec2").operation_model("RunInstances").input_shape
    for node in types.values():
        validate_parameters(node["node_config"] | {"MinCount": 1, "MaxCount": 1}, shape)
        assert "IamInstanceProfile" in node["node_config"]
    assert types.pop("head")["resources"] == {"CPU": 0}
    nodes = [Resources(*node["resources"].values()) for node in types.values() for _ in range(node["max_workers"])]
    assert declared_limit(read("aws.yaml")) == Capacity(nodes).live
    asked = RunConfig.load(str(ROOT / "jobs/configs/pretrain_8gpu.yaml")).cluster
    assert Capacity(nodes).workers_that_fit(asked.cpus_per_worker, asked.gpus_per_worker) == asked.workers == 8


def strict(schema):
    """Kubernetes drops an unknown key, so a typo would pass."""
    if isinstance(schema, dict):
        closed = {"additionalProperties": False} if "properties" in schema and "type" in schema else {}
        return closed | {key: strict(value) for key, value in schema.items()}
    return schema


@pytest.mark.parametrize("kind", ["raycluster", "rayjob"])
def test_kuberay_manifests(kind):
    definition = yaml.load(gzip.decompress(real(f"kuberay/ray.io_{kind}s.yaml.gz").read_bytes()), yaml.CSafeLoader)
    (version,) = (version for version in definition["spec"]["versions"] if version["name"] == "v1")
    validator = jsonschema.Draft4Validator(strict(version["schema"]["openAPIV3Schema"]))
    manifest = read(f"kuberay/{kind}.yaml")
    validator.validate(manifest)
    assert not validator.is_valid(manifest | {"spec": manifest["spec"] | {"rayVerison": ""}})


def test_both_manifests_describe_the_same_closed_cluster():
    spec, job = read("kuberay/raycluster.yaml")["spec"], read("kuberay/rayjob.yaml")["spec"]
    assert job["rayClusterSpec"] == spec
    assert (spec["authOptions"], spec["headGroupSpec"]["serviceType"]) == ({"mode": "token"}, "ClusterIP")
    assert f"ray=={spec['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()
    assert all((ROOT / word).exists() for word in job["entrypoint"].split() if word.startswith("jobs/"))
    (worker,) = spec["workerGroupSpecs"][0]["template"]["spec"]["containers"]
    (head,) = spec["headGroupSpec"]["template"]["spec"]["containers"]
    variables, pod = {each["name"]: each["value"] for each in head["env"]}, worker["resources"]["limits"]
    most = [spec["workerGroupSpecs"][0]["maxReplicas"] * int(pod[key]) for key in ("cpu", "nvidia.com/gpu")]
    assert [int(variables[name]) for name in LIMIT_VARIABLES] == most
    assert options_of(drain_node, worker["lifecycle"]["preStop"]["exec"]["command"][-1])["reason"].endswith("EMPTION")


def test_the_image_and_the_launchers_take_the_same_files():
    copies = re.findall(r"^COPY (.+) \S+$", (CLUSTER / "Dockerfile").read_text(), re.MULTILINE)
    for name in "aws.yaml", "machines.yaml":
        mounted = {source.removeprefix("./") for source in read(name)["file_mounts"].values()}
        assert {source for line in copies for source in line.split()} == mounted - {"cluster"}


def test_no_file_sets_a_secret():
    for file in [*CLUSTER.rglob("*.yaml"), CLUSTER / "Dockerfile", CLUSTER / "install.sh"]:
        assert not re.search(r"ACCESS_KEY|SESSION_TOKEN|RAY_AUTH_TOKEN|0\.0\.0\.0", file.read_text()), file


def test_the_runtime_environment_installs_what_the_package_needs():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert read("runtime_env_pip.yaml")["pip"] == needed


def test_only_code_and_configs_are_uploaded(tmp_path):
    assert RuntimeEnv(**read("runtime_env.yaml"))["working_dir"] == "."
    code = {"jobs/pretrain.py", "jobs/configs/a.yaml", "platform/raycipe/data/a.py", "models/raycipe_models/a.py"}
    code |= {"mine.yaml", "platform/raycipe/reports/page.html"}
    others = {"raycipe-store/runs/a/run.json", "my-store/sweeps/a/best.yaml", "recipes.csv", "data/a.mp4", ".env"}
    others |= {"jobs/recipes.json", "models/gepsan/versions/1.json", ".local-cluster/env"}
    checkout = tmp_path / "checkout"
    for name in code | others:
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).touch()
    shutil.copy(ROOT / ".rayignore", checkout)
    create_package(str(checkout), tmp_path / "upload.zip", include_gitignore=True)
    assert set(zipfile.ZipFile(tmp_path / "upload.zip").namelist()) == code
