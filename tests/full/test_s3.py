"""The remote cache on a real S3 server, SeaweedFS, on loopback."""

import contextlib
import json
import os
import socket
import subprocess

import pytest
import s3fs

from tests.full.environments import program
from tests.project import wait_until

WRITER, READER = ("writer-key", "writer-hush"), ("reader-key", "reader-hush")


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


@pytest.fixture(scope="module", autouse=True)
def _apart_from_any_real_account():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A client that may do anything there."""
    folder = tmp_path_factory.mktemp("s3")
    identities = [
        {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": actions}
        for (key, secret), actions in [(WRITER, ["Admin"]), (READER, ["Read", "List"])]
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    names = [
        f"{n}.port{grpc}" for n in ("s3", "master", "volume", "filer") for grpc in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *(program("weed"), "server", "-dir=.", "-ip=127.0.0.1", "-master.telemetry=false"),
        "-master.peers=none",  # or it waits for an election
        *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=16"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    client = s3fs.S3FileSystem(
        key=WRITER[0],
        secret=WRITER[1],
        endpoint_url=f"http://127.0.0.1:{ports['s3.port']}",
        use_listings_cache=False,
    )

    def takes_files():
        assert weed.poll() is None, (folder / "log").read_text()
        with contextlib.suppress(Exception):
            client.makedirs("kernels", exist_ok=True)
            for name in "abc":  # the first few writes wait while it makes its volumes
                client.pipe_file(f"kernels/{name}", bytes(100_000))
            return True

    with (folder / "log").open("w") as log:
        weed = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        wait_until(takes_files)
        yield client
    finally:
        weed.kill()
        weed.wait()


@pytest.fixture
def prefix(tmp_path):
    return f"kernels/{tmp_path.name}"


@pytest.fixture
def build(server, project, prefix, tmp_path_factory):
    """Builds as a new machine. Gives the counts compiled and downloaded, and the warnings."""
    project.kernel(targets=["sm_80", "sm_90"])

    def build(*arguments, login=WRITER, endpoint=server.endpoint_url):
        machine = tmp_path_factory.mktemp("machine")
        settings = {
            "AWS_ACCESS_KEY_ID": login[0],
            "AWS_SECRET_ACCESS_KEY": login[1],
            "AWS_ENDPOINT_URL": endpoint,
            "AOTC_REMOTE_CACHE": f"s3://{prefix}",
        }
        options = "--json", "--cache-dir", machine, *arguments
        process = project.start(*options, env=os.environ | settings, stdout=subprocess.PIPE)
        output, messages = process.communicate(timeout=120)
        assert process.returncode == 0, messages
        assert not any(word in output + messages for word in login)
        told = [n for n in messages.splitlines() if not n.startswith(("[", " ", "Slowest"))][:-1]
        return json.loads(output)["compiled"], json.loads(output)["downloaded"], *told

    return build


def test_shards_fill_it_and_a_reader_builds_from_it(build, project):
    assert build("--shard=1/2") == build("--shard=2/2") == (1, 0)
    assert build("--remote-read-only", login=READER) == (0, 2)
    project.build("--no-cache", "-o", "alone")
    assert project.files() == project.files(project.root / "alone/pkg")


def test_a_read_only_build_writes_nothing(build, server, prefix):
    build("--target=80")
    assert build("--remote-read-only") == (1, 1)
    assert len(server.find(prefix)) == 1


def test_a_damaged_entry_is_replaced(build, server, prefix):
    build()
    server.pipe_file(server.find(prefix)[0], b"rubbish")
    compiled, downloaded, warning = build()
    assert (compiled, downloaded, "holds a damaged entry" in warning) == (1, 1, True)
    assert build() == (0, 2)


@pytest.mark.parametrize("login", [READER, (WRITER[0], "wrong-hush")])
def test_a_refusal_costs_one_warning(build, prefix, login):
    warning = f"s3://{prefix}: warning: the remote cache was left out: access was denied"
    assert build(login=login) == (2, 0, warning)


def test_a_dead_server_costs_one_warning(build):
    (port,) = free_ports(1)
    compiled, _, warning = build("--remote-timeout=2", endpoint=f"http://127.0.0.1:{port}")
    assert (compiled, "was left out" in warning) == (2, True)


def test_a_server_that_never_answers_costs_one_warning(build):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        endpoint = f"http://127.0.0.1:{mute.getsockname()[1]}"
        compiled, _, warning = build("--remote-timeout=2", endpoint=endpoint)
    assert (compiled, "too slow for the timeout of 2 s" in warning) == (2, True)
